#include "output/annotate/annotate.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "base/text.h"
#include "output/json.h"

namespace branchline::output::annotate {
namespace {

using query::code::Annotation;
using query::code::TimeUnit;

std::string time_text(double time, TimeUnit unit) {
  const auto whole = static_cast<uint64_t>(std::llround(time));
  return unit == TimeUnit::kCycles ? counted(whole, "cycle") : duration_text(whole, Clock::kReal);
}

std::string share_text(double part, double whole) {
  return part == 0 || whole == 0 ? "" : fmt::format("{:.2f}%", 100 * part / whole);
}

class Listing {
 public:
  Listing(const Annotation& annotation, const query::code::Counts& counts, const Settings& settings)
      : annotation_(annotation),
        settings_(settings),
        all_instructions_(settings.shares_of_all ? counts.instructions() : annotation.instructions),
        all_time_(settings.shares_of_all ? counts.time() : annotation.time) {
    for (const Annotation::Row& row : annotation.rows) {
      count_width_ = std::max(count_width_, std::to_string(row.count).size());
      address_width_ = std::max(address_width_, fmt::formatted_size("{:x}", row.address));
      bytes_width_ = std::max(bytes_width_, row.bytes.size());
      if (row.target) jump_targets_.insert(*row.target);
    }
  }

  void append_hottest_lines(std::string& out) const {
    constexpr size_t kMost = 10;
    std::vector<const Annotation::Line*> lines;
    for (const Annotation::Line& line : annotation_.lines) {
      if (line.instructions != 0) lines.push_back(&line);
    }
    std::ranges::stable_sort(lines, std::greater(), [](const Annotation::Line* line) {
      return std::pair(line->time, line->instructions);
    });
    lines.resize(std::min(lines.size(), kMost));
    append_heading(out, "Hottest lines");
    for (const Annotation::Line* line : lines) {
      end_line(out, figures(line->count, line->instructions, line->time) + reference(*line));
    }
  }

  void append_source(std::string& out) const {
    append_heading(out, "Source");
    const Annotation::Line* last = nullptr;
    for (const Annotation::Line& line : annotation_.lines) {
      if (last == nullptr || last->file != line.file) {
        end_line(out, blank() + path_of(line) +
                          (!line.text      ? " (cannot be read)"
                           : line.is_newer ? " (changed since the recording)"
                                           : ""));
      }
      last = &line;
      end_line(out, fmt::format(
                        "{}{:5}  {}",
                        line.has_code ? figures(line.count, line.instructions, line.time) : blank(),
                        line.number, line.text.value_or("")));
    }
  }

  void append_code(std::string& out) const {
    append_heading(out, "Disassembly");
    const Annotation::Row* last = nullptr;
    for (const Annotation::Row& row : annotation_.rows) {
      if (last != nullptr && last->address + last->bytes.size() / 2 < row.address) {
        end_line(out, blank() + "...");
      }
      if (settings_.source && row.line && (last == nullptr || last->line != row.line)) {
        end_line(out, blank() + reference(annotation_.lines[*row.line], row.inlined));
      }
      last = &row;
      std::string text = figures(row.count, row.count, row.time);
      append(text, "{} {:{}x}:  ", jump_targets_.contains(row.address) ? '>' : ' ', row.address,
             address_width_);
      if (settings_.bytes) append_left(text, row.bytes, bytes_width_ + 2);
      end_line(out, text + instruction_text(row));
    }
  }

 private:
  static void end_line(std::string& out, std::string_view line) {
    out.append(line.substr(0, line.find_last_not_of(' ') + 1)) += '\n';
  }

  static std::string instruction_text(const Annotation::Row& row) {
    constexpr size_t kRemarkColumn = 28;
    constexpr size_t kMostTargets = 3;
    std::string text;
    append_left(text, row.target_name.empty() ? row.text : row.text + " <" + row.target_name + '>',
                kRemarkColumn);
    if (const uint64_t known = row.taken + row.not_taken; row.is_conditional && known != 0) {
      append(text, "  taken {:.1f}% ({} of {})", percent(row.taken, known), row.taken, known);
    }
    for (size_t i = 0; i < std::min(row.targets.size(), kMostTargets); ++i) {
      append(text, "{}{} {:.1f}%", i == 0 ? "  to " : ", ", row.targets[i].name,
             percent(row.targets[i].count, row.taken));
    }
    if (row.targets.size() > kMostTargets) {
      append(text, " and {} more", row.targets.size() - kMostTargets);
    }
    return text;
  }

  std::string columns(std::string_view count, std::string_view share, std::string_view time) const {
    std::string text = fmt::format(" {:>{}} {:>7}", count, count_width_, share);
    if (annotation_.unit != TimeUnit::kNone) append(text, " {:>7}", time);
    return text + "  ";
  }
  std::string blank() const { return columns("", "", ""); }
  std::string figures(uint64_t count, uint64_t instructions, double time) const {
    return columns(std::to_string(count), share_text(instructions, all_instructions_),
                   share_text(time, all_time_));
  }

  void append_heading(std::string& out, std::string_view title) const {
    out += '\n';
    out.append(columns("Count", "Instr", annotation_.unit == TimeUnit::kCycles ? "Cycles" : "Time"))
        .append(title) += '\n';
  }

  std::string path_of(const Annotation::Line& line) const {
    return std::string(settings_.full_paths ? line.file : query::code::base_name(line.file));
  }

  std::string reference(const Annotation::Line& line, std::string_view inlined = "") const {
    constexpr size_t kLongestName = 60;
    std::string text = fmt::format("{}:{}", path_of(line), line.number);
    if (!inlined.empty()) append(text, " (in {})", cut(inlined, kLongestName));
    return text.append("  ").append(trim(line.text.value_or("")));
  }

  const Annotation& annotation_;
  const Settings& settings_;
  uint64_t all_instructions_;
  double all_time_;
  size_t count_width_ = std::string_view("Count").size();
  size_t address_width_ = 0;
  size_t bytes_width_ = 0;
  std::set<uint64_t> jump_targets_;
};

// Thousandths are more than the trace can tell.
std::optional<double> json_time(double time, TimeUnit unit) {
  return if_known(unit != TimeUnit::kNone, std::round(time * 1000) / 1000);
}

void write_row(IndentedJson& json, const Annotation& annotation, const Annotation::Row& row) {
  const Annotation::Line none;
  const Annotation::Line& line = row.line ? annotation.lines[*row.line] : none;
  json.member("address", fmt::format("{:#x}", row.address));
  json.member("bytes", row.bytes);
  json.member("text", row.text);
  json.member("file", if_known(row.line.has_value(), line.file));
  json.member("line", if_known(row.line.has_value(), line.number));
  json.member("inlined", if_known(!row.inlined.empty(), row.inlined));
  json.member("count", row.count);
  json.member("time", json_time(row.time, annotation.unit));
  if (row.is_conditional) {
    json.member("taken", row.taken);
    json.member("not_taken", row.not_taken);
  }
  if (row.target) json.member("target", fmt::format("{:#x}", *row.target));
  if (!row.target_name.empty()) json.member("target_name", row.target_name);
  if (row.targets.empty()) return;
  json.objects("targets", row.targets, [&](const query::code::Target& target) {
    json.member("target", target.name);
    json.member("count", target.count);
  });
}

}  // namespace

std::string as_text(const Annotation& annotation, const query::code::Counts& counts,
                    const Settings& settings) {
  std::string out = fmt::format(
      "{} in {}: {} ({:.2f}% of all)", annotation.function,
      settings.full_paths ? annotation.binary : query::code::base_name(annotation.binary),
      counted(annotation.instructions, "instruction"),
      percent(annotation.instructions, counts.instructions()));
  if (annotation.unit != TimeUnit::kNone) {
    append(out, ", {}", time_text(annotation.time, annotation.unit));
  }
  out += '\n';
  const Listing listing(annotation, counts, settings);
  if (annotation.lines.empty()) {
    if (settings.source) out += "It has no source lines: build with -g.\n";
  } else {
    if (settings.hottest_lines) listing.append_hottest_lines(out);
    if (settings.source) listing.append_source(out);
  }
  listing.append_code(out);
  return out;
}

std::string caveats(TimeUnit unit, Clock clock) {
  if (unit == TimeUnit::kNone) return "No times are shown, since the trace counts no cycles.\n";
  return clock == Clock::kSimulated ? std::string(clock_caveat(clock)) + '\n' : "";
}

std::string as_json(std::span<const Annotation> annotations, const query::code::Counts& counts,
                    Clock clock) {
  const TimeUnit unit = counts.unit();
  IndentedJson json;
  json.member("times", clock_name(clock));
  json.member("unit",
              if_known(unit != TimeUnit::kNone, unit == TimeUnit::kCycles ? "cycles" : "ns"));
  json.member("instructions", counts.instructions());
  json.member("time", json_time(counts.time(), unit));
  json.objects("functions", annotations, [&](const Annotation& annotation) {
    json.member("function", annotation.function);
    json.member("binary", annotation.binary);
    json.member("instructions", annotation.instructions);
    json.member("time", json_time(annotation.time, unit));
    json.objects("lines", annotation.lines, [&](const Annotation::Line& line) {
      json.member("file", line.file);
      json.member("line", line.number);
      json.member("text", line.text);
      json.member("newer", line.is_newer);
      json.member("count", if_known(line.has_code, line.count));
      json.member("instructions", line.instructions);
      json.member("time", json_time(line.time, unit));
    });
    json.objects("code", annotation.rows,
                 [&](const Annotation::Row& row) { write_row(json, annotation, row); });
  });
  return json.finish();
}

}  // namespace branchline::output::annotate
