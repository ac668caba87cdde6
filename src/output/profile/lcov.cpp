#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "code/source_lines.h"
#include "output/profile/formats.h"

namespace branchline::output::profile {
namespace {

struct Condition {
  uint64_t count;
  uint64_t taken;
};

struct Line {
  // For each function that has code of the line: how often its most frequent statement ran.
  std::map<uint64_t, uint64_t> copies;
  std::map<uint64_t, Condition> conditions;  // by offset
};

struct Function {
  uint32_t line = 0;
  uint64_t count = 0;
};

struct SourceFile {
  std::map<std::string, Function> functions;
  std::map<uint32_t, Line> lines;
};

class Coverage {
 public:
  Coverage(const Counts& ran, const Target& target)
      : target_(target), counts_(ran.ranges(target)), branches_(ran.branches()) {
    target.source_lines().for_each_function([this](std::span<const code::LineRow> rows) {
      for (const code::LineRow& row : rows) add(row);
    });
    for (const Edge& branch : branches_) discount_loop(branch);
    if (!is_hit_)
      throw Error("{} has no line information for the code that ran; build it with -g",
                  target.name());
  }

  const std::map<std::string, SourceFile>& files() const { return files_; }

 private:
  SourceFile& file_named(std::string_view name) {
    SourceFile*& file = by_spelling_[name];
    if (file == nullptr) file = &files_[std::filesystem::path(name).lexically_normal()];
    return *file;
  }

  void add(const code::LineRow& row) {
    if (row.source.line == 0 || row.source.file.empty()) return;
    SourceFile& file = file_named(row.source.file);
    const code::Symbol* symbol = target_.image().find_symbol(row.start);
    if (symbol != nullptr && symbol->start == row.start && !entries_.contains(row.start)) {
      Function& function = file.functions[std::string(symbol->name)];
      function = {row.source.line, function.count + counts_.at(row.start)};
      entries_[row.start] = {symbol->size, &function};
    }
    if (row.size == 0 && !row.starts_statement) return;

    Line& line = file.lines[row.source.line];
    uint64_t& count = line.copies[symbol != nullptr ? symbol->start : 0];
    count = std::max(count, counts_.at(row.start));
    for (uint64_t at = row.start; at - row.start < row.size;) {
      const auto instruction = target_.instruction_at(at);
      if (!instruction) break;
      const uint64_t times = counts_.at(at);
      count = std::max(count, times);
      if (instruction->exit == code::Exit::kConditional) {
        line.conditions[at] = {times, std::min(times, times_taken(branches_, at))};
      }
      at += instruction->length;
    }
    is_hit_ = is_hit_ || count != 0;
  }

  // A jump back to a function's first instruction is not a call of it.
  void discount_loop(const Edge& branch) {
    const auto entry = entries_.find(branch.to);
    if (entry == entries_.end() || branch.from - branch.to >= entry->second.first) return;
    const auto instruction = target_.instruction_at(branch.from);
    uint64_t& count = entry->second.second->count;
    if (instruction && (instruction->flags & code::branch::kCall) == 0)
      count -= std::min(count, branch.count);
  }

  const Target& target_;
  InstructionCounts counts_;
  const Edges& branches_;
  std::map<std::string, SourceFile> files_;
  std::unordered_map<std::string_view, SourceFile*> by_spelling_;
  std::unordered_map<uint64_t, std::pair<uint64_t, Function*>> entries_;  // with their sizes
  bool is_hit_ = false;
};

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

void append_functions(std::string& text, const SourceFile& file) {
  Score score;
  for (const auto& [name, function] : file.functions)
    append(text, "FN:{},{}\n", function.line, name);
  for (const auto& [name, function] : file.functions) {
    append(text, "FNDA:{},{}\n", score.note(function.count), name);
  }
  score.append_to(text, "FN");
}

// As in gcov, the way that falls through comes first, and a condition that never ran has a dash.
void append_branches(std::string& text, const SourceFile& file) {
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

void append_lines(std::string& text, const SourceFile& file) {
  Score score;
  for (const auto& [number, line] : file.lines) {
    uint64_t sum = 0;
    for (const auto& [function, count] : line.copies) sum += count;
    append(text, "DA:{},{}\n", number, score.note(sum));
  }
  score.append_to(text, "L");
}

}  // namespace

std::string lcov_text(const Counts& ran, const Target& target) {
  const Coverage coverage(ran, target);
  std::string text;
  for (const auto& [path, file] : coverage.files()) {
    if (file.lines.empty()) continue;
    append(text, "TN:\nSF:{}\n", printable(path));
    append_functions(text, file);
    append_branches(text, file);
    append_lines(text, file);
    text += "end_of_record\n";
  }
  return text;
}

}  // namespace branchline::output::profile
