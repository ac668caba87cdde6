#include "base/error.h"
#include "base/text.h"
#include "output/profile/coverage.h"
#include "output/profile/formats.h"
#include "output/profile/names.h"
#include "output/profile/survey.h"

namespace branchline::output::profile {
namespace {

struct Score {
  size_t found = 0;
  size_t hit = 0;

  uint64_t note(uint64_t count) {
    ++found;
    hit += count != 0 ? 1 : 0;
    return count;
  }
  void append_to(std::string& text, std::string_view kind) const {
    append(text, "{0}F:{1}\n{0}H:{2}\n", kind, found, hit);
  }
};

void append_functions(std::string& text, const FileCoverage& file) {
  Score score;
  for (const auto& [name, function] : file.functions)
    append(text, "FN:{},{}\n", function.line, on_one_line(name));
  for (const auto& [name, function] : file.functions) {
    append(text, "FNDA:{},{}\n", score.note(function.count), on_one_line(name));
  }
  score.append_to(text, "FN");
}

// As in gcov, the way that falls through comes first, and a condition that never ran has a dash.
void append_branches(std::string& text, const FileCoverage& file) {
  Score score;
  for (const auto& [number, line] : file.lines) {
    size_t index = 0;
    for (const auto& [offset, condition] : line.conditions) {
      for (const uint64_t count : {condition.count - condition.taken, condition.taken}) {
        score.note(count);
        append(text, "BRDA:{},0,{},{}\n", number, index++,
               condition.count != 0 ? std::to_string(count) : "-");
      }
    }
  }
  score.append_to(text, "BR");
}

void append_lines(std::string& text, const FileCoverage& file) {
  Score score;
  for (const auto& [number, line] : file.lines) {
    append(text, "DA:{},{}\n", number, score.note(line.count));
  }
  score.append_to(text, "L");
}

}  // namespace

std::string lcov_text(const Executed& executed, Warnings& warnings) {
  if (executed.without_line() == executed.total) {
    throw Error("{} has no line information for the code that ran; build it with -g",
                executed.target.name());
  }
  Survey(executed).check_for_coverage(warnings);
  std::string text;
  for (const auto& [path, file] : coverage_of(executed)) {
    append(text, "TN:\nSF:{}\n", on_one_line(path));
    append_functions(text, file);
    append_branches(text, file);
    append_lines(text, file);
    text += "end_of_record\n";
  }
  return text;
}

}  // namespace branchline::output::profile
