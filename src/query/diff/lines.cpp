#include "query/diff/lines.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "query/diff/line_code.h"

namespace branchline::query::diff {
namespace {

using Edit = LineChange::Edit;

struct Line {
  const code::Annotation::Line* source;
  std::vector<std::string> code;
  std::optional<std::string> text;  // if it can be trusted
};
using Lines = std::vector<Line>;  // of one file, by number
using Pair = Both<const Line*>;

std::vector<Pair> pair_by_number(const Both<Lines>& lines) {
  std::map<uint32_t, Pair> by_number;
  for (size_t side = 0; side < lines.size(); ++side) {
    for (const Line& line : lines[side]) by_number[line.source->number][side] = &line;
  }
  std::vector<Pair> pairs;
  pairs.reserve(by_number.size());
  for (const auto& [number, pair] : by_number) pairs.push_back(pair);
  return pairs;
}

// The pairing that keeps the order of the lines and has the most in common.
std::vector<Pair> pair_by_likeness(const Both<Lines>& lines, bool is_own_file) {
  const Lines& before = lines[0];
  const Lines& after = lines[1];
  const auto likeness = [&](size_t i, size_t j) {
    const Line& one = before[i];
    const Line& other = after[j];
    const uint32_t shift = is_own_file ? after[0].source->number - before[0].source->number : 0;
    const int score = (one.text && other.text && trim(*one.text) == trim(*other.text) ? 8 : 0) +
                      (one.code == other.code ? 4 : 0) +
                      (one.source->number + shift == other.source->number ? 1 : 0);
    // The lines that were inlined from another file are too far apart to pair by order alone.
    if (score == 0 && !is_own_file) return -1;
    return 1 + score + (one.source->instructions == other.source->instructions ? 2 : 0);
  };
  // The best score for the lines from i and from j on.
  std::vector best(before.size() + 1, std::vector<int>(after.size() + 1));
  for (size_t i = before.size(); i-- != 0;) {
    for (size_t j = after.size(); j-- != 0;) {
      best[i][j] = std::max({best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + likeness(i, j)});
    }
  }
  std::vector<Pair> pairs;
  for (size_t i = 0, j = 0; i < before.size() || j < after.size();) {
    const bool has_both = i < before.size() && j < after.size();
    if (has_both && best[i][j] == best[i + 1][j + 1] + likeness(i, j)) {
      pairs.push_back({&before[i++], &after[j++]});
    } else if (i < before.size() && best[i][j] == best[i + 1][j]) {
      pairs.push_back({&before[i++], nullptr});
    } else {
      pairs.push_back({nullptr, &after[j++]});
    }
  }
  return pairs;
}

Edit edit_of(Pair pair) {
  const auto [before, after] = pair;
  if (before == nullptr) return after->code.empty() ? Edit::kNone : Edit::kAdded;
  if (after == nullptr) return before->code.empty() ? Edit::kNone : Edit::kRemoved;
  if (before->text && after->text && trim(*before->text) != trim(*after->text)) return Edit::kText;
  return before->code != after->code ? Edit::kCode : Edit::kNone;
}

// Two builds may have been made in different folders, and even from files of different names.
std::string_view name_of(std::string_view file, const code::Annotation& annotation) {
  if (file == annotation.file) return "";
  const std::string_view name = code::base_name(file);
  const bool is_shared = std::ranges::any_of(annotation.lines, [&](const auto& line) {
    return line.file != file && code::base_name(line.file) == name;
  });
  return is_shared ? file : name;
}

std::map<std::string_view, Both<Lines>> lines_by_file(const Both<FunctionVersion>& function,
                                                      bool is_rebuilt) {
  std::map<std::string_view, Both<Lines>> files;
  for (size_t side = 0; side < function.size(); ++side) {
    const auto& [counts, annotation] = function[side];
    if (counts == nullptr) continue;
    std::vector<std::vector<std::string>> code(annotation.lines.size());
    if (is_rebuilt) code = code_of_lines(annotation, *counts);
    Lines* lines = nullptr;
    for (size_t i = 0; i < annotation.lines.size(); ++i) {
      const code::Annotation::Line& line = annotation.lines[i];
      if (i == 0 || line.file != annotation.lines[i - 1].file) {
        lines = &files[name_of(line.file, annotation)][side];
      }
      if (!line.has_code) continue;
      lines->push_back({&line, std::move(code[i]), line.is_newer ? std::nullopt : line.text});
    }
  }
  return files;
}

}  // namespace

void compare_lines(const Both<FunctionVersion>& function, bool is_rebuilt,
                   std::vector<LineChange>& changes) {
  constexpr size_t kMostComparisons = 1 << 22;
  for (auto& [file, lines] : lines_by_file(function, is_rebuilt)) {
    const size_t comparisons = lines[0].size() * lines[1].size();
    const bool may_have_moved = is_rebuilt && comparisons != 0;
    // One file cannot be the source of both builds.
    if (may_have_moved && lines[0][0].source->file == lines[1][0].source->file) {
      for (Line& line : lines[0]) line.text.reset();
    }
    for (const Pair pair : may_have_moved&& comparisons <= kMostComparisons
                               ? pair_by_likeness(lines, file.empty())
                               : pair_by_number(lines)) {
      LineChange change{.edit = is_rebuilt ? edit_of(pair) : Edit::kNone};
      for (size_t side = 0; side < pair.size(); ++side) {
        if (pair[side] == nullptr) continue;
        const code::Annotation::Line& line = *pair[side]->source;
        change.function = function[side].annotation.function;
        change.versions[side] = {line.file, line.number, pair[side]->text};
        change.figures[side] = {line.count, line.instructions,
                                static_cast<uint64_t>(std::llround(line.time))};
      }
      if (change.edit != Edit::kNone || change.figures[0] != change.figures[1]) {
        changes.push_back(std::move(change));
      }
    }
  }
}

}  // namespace branchline::query::diff
