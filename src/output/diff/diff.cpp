#include "output/diff/diff.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "output/json.h"
#include "output/table.h"

namespace branchline::output::diff {
namespace {

using query::diff::Both;
using query::diff::Diff;
using query::diff::Figures;
using query::diff::LineChange;
using query::diff::Measure;
using Row = std::vector<std::string>;

constexpr Both<std::string_view> kSides = {"before", "after"};

std::string_view edit_name(LineChange::Edit edit) {
  constexpr std::array<std::string_view, 5> kNames = {"", "code", "removed", "added", "edited"};
  return kNames[static_cast<size_t>(edit)];
}

std::string figure_text(uint64_t value, Measure measure) {
  return measure == &Figures::time ? duration_text(value, Clock::kReal) : std::to_string(value);
}

std::string change_text(const Both<Figures>& figures, Measure measure) {
  const auto [least, most] = std::minmax(figures[0].*measure, figures[1].*measure);
  if (least == most) return "=";
  return (figures[1].*measure == most ? '+' : '-') + figure_text(most - least, measure);
}

// Each figure takes two columns: what it was, and how it changed.
Row row_of(const Both<Figures>& figures, bool has_times, const Row& rest) {
  Row row;
  for (const Measure measure : {&Figures::instructions, &Figures::time, &Figures::calls}) {
    const bool is_known = has_times || measure != &Figures::time;
    row.push_back(is_known ? figure_text(figures[0].*measure, measure) : "");
    row.push_back(is_known ? change_text(figures, measure) : "");
  }
  row.insert(row.end(), rest.begin(), rest.end());
  return row;
}

TableRows heading(bool has_times, const char* count, const Row& rest) {
  Row row = {"Instructions", "", has_times ? "Time" : "", "", count, ""};
  row.insert(row.end(), rest.begin(), rest.end());
  return {row};
}

std::string path_text(const std::vector<std::string>& frames) {
  constexpr size_t kMostFrames = 4;
  const size_t first = frames.size() - std::min(frames.size(), kMostFrames);
  std::string text = first != 0 ? "..." : "";
  const std::vector<std::string_view> shown(frames.begin() + first, frames.end());
  for (const std::string& name : symbols::short_names(shown)) {
    text.append(text.empty() ? "" : " > ") += name;
  }
  return text;
}

const LineChange::Version& latest(const LineChange& line) {
  return line.versions[1] ? *line.versions[1] : *line.versions[0];
}

std::string source_text(const LineChange::Version& version) {
  return fmt::format("{}:{}  {}", query::code::base_name(version.file), version.number,
                     trim(version.text.value_or("")));
}

void append_totals(std::string& out, const Diff& diff, const Both<Input>& inputs) {
  TableRows rows = {{"", "Instructions", diff.has_times ? "Time" : "", "Calls"}};
  const auto add = [&](std::string title, std::string_view name, auto text) {
    rows.push_back({std::move(title), text(&Figures::instructions),
                    diff.has_times ? text(&Figures::time) : "", text(&Figures::calls),
                    printable(name)});
  };
  for (size_t side = 0; side < inputs.size(); ++side) {
    add(side == 0 ? "Before" : "After", inputs[side].name,
        [&](Measure measure) { return figure_text(diff.totals[side].*measure, measure); });
  }
  add("Change", "", [&](Measure measure) {
    std::string change = change_text(diff.totals, measure);
    if (change == "=" || diff.totals[0].*measure == 0) return change;
    return fmt::format("{} ({:+.1f}%)", change,
                       percent(diff.totals[1].*measure, diff.totals[0].*measure) - 100);
  });
  append_table(out, "<>>><", std::move(rows));
}

void write_figures(IndentedJson& json, const Figures& figures, std::string_view count,
                   bool has_times) {
  json.member(count, figures.calls);
  json.member("instructions", figures.instructions);
  json.member("time", if_known(has_times, figures.time));
}

void write_sides(IndentedJson& json, auto fill) {
  for (size_t side = 0; side < kSides.size(); ++side)
    json.object(kSides[side], [&] { fill(side); });
}

void write_line(IndentedJson& json, const LineChange& line, bool has_times) {
  json.member("function", line.function);
  json.member("edit", if_known(line.edit != LineChange::Edit::kNone, edit_name(line.edit)));
  write_sides(json, [&](size_t side) {
    const bool exists = line.versions[side].has_value();
    const LineChange::Version version = line.versions[side].value_or(LineChange::Version());
    json.member("file", if_known(exists, version.file));
    json.member("line", if_known(exists, version.number));
    json.member("text", version.text);
    write_figures(json, line.figures[side], "count", has_times);
  });
}

}  // namespace

std::string as_text(const Diff& diff, const Both<Input>& inputs) {
  const bool timed = diff.has_times;
  std::string out;
  append_totals(out, diff, inputs);
  append_ranking(out, "Lines that differ between the builds", diff.edits, "<f<<", {},
                 [](const LineChange& line, TableRows& rows) {
                   rows.push_back({std::string(edit_name(line.edit)), line.function, "",
                                   source_text(latest(line))});
                   if (line.edit != LineChange::Edit::kText) return;
                   rows.push_back({"", "", "was", source_text(*line.versions[0])});
                 });
  append_ranking(out, "Functions, without their callees: before, and the change", diff.functions,
                 ">>>>>>f", heading(timed, "Calls", {"Function"}),
                 [&](const Diff::FunctionChange& function, TableRows& rows) {
                   rows.push_back(row_of(function.own, timed, {function.name}));
                 });
  append_ranking(out, "Call paths", diff.paths, ">>>>>><", heading(timed, "Calls", {"Path"}),
                 [&](const Diff::PathChange& path, TableRows& rows) {
                   rows.push_back(row_of(path.own, timed, {path_text(path.frames)}));
                 });
  append_ranking(out, "Lines", diff.lines, ">>>>>>f<",
                 heading(diff.lines_have_times, "Count", {"Function", "Line"}),
                 [&](const LineChange& line, TableRows& rows) {
                   rows.push_back(row_of(line.figures, diff.lines_have_times,
                                         {line.function, source_text(latest(line))}));
                 });
  if (diff.paths.size + diff.lines.size + diff.edits.size == 0) out += "\nNothing changed.\n";
  if (!timed) return out + "\nTimes are compared only if both traces have them.\n";
  for (size_t side = 0; side < inputs.size(); ++side) {
    if (inputs[side].clock != Clock::kSimulated) continue;
    if (inputs[1 - side].clock == Clock::kSimulated) return out + "\nTimes are simulated.\n";
    append(out, "\nThe times {} are simulated, and the others are real.\n", kSides[side]);
  }
  return out;
}

std::string as_json(const Diff& diff, const Both<Input>& inputs) {
  const bool timed = diff.has_times;
  IndentedJson json;
  write_sides(json, [&](size_t side) {
    json.member("input", inputs[side].name);
    json.member("times", clock_name(inputs[side].clock));
    write_figures(json, diff.totals[side], "calls", timed);
  });
  json.object("changed", [&] {
    json.member("edits", diff.edits.size);
    json.member("functions", diff.functions.size);
    json.member("paths", diff.paths.size);
    json.member("lines", diff.lines.size);
  });
  const auto write = [&](const LineChange& line) { write_line(json, line, diff.lines_have_times); };
  json.objects("edits", diff.edits.first, write);
  json.objects("functions", diff.functions.first, [&](const Diff::FunctionChange& function) {
    json.member("function", function.name);
    write_sides(json, [&](size_t side) {
      write_figures(json, function.own[side], "calls", timed);
      json.member("total_instructions", function.with_callees[side].instructions);
      json.member("total_time", if_known(timed, function.with_callees[side].time));
    });
  });
  json.objects("paths", diff.paths.first, [&](const Diff::PathChange& path) {
    json.member("path", path.frames);
    write_sides(json, [&](size_t side) { write_figures(json, path.own[side], "calls", timed); });
  });
  json.objects("lines", diff.lines.first, write);
  return json.finish();
}

}  // namespace branchline::output::diff
