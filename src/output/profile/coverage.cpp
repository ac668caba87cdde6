#include "output/profile/coverage.h"

#include <elf.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "output/profile/duplicates.h"
#include "output/profile/line_counts.h"
#include "output/profile/names.h"
#include "output/profile/probes.h"

namespace branchline::output::profile {
namespace {

using symbols::LineRow;
using symbols::SourceFrame;

using LineAndColumn = std::pair<uint32_t, uint32_t>;

// What is declared at one place: a function, or the instances of a template.
struct Declaration {
  std::map<std::string_view, uint64_t> entries;  // by symbol
  std::map<std::string_view, uint64_t> unnamed;  // of inlined copies, by their name in the source
  bool is_inlined = false;
  bool is_split = false;
};

struct File {
  FileCoverage coverage;
  std::map<LineAndColumn, Declaration> declarations;
  // For each line, the sum over the copies of each function that has code of it. GCC gives some
  // instructions the line of one function and the frames of another, so functions do not add up.
  std::map<uint32_t, std::map<LineAndColumn, uint64_t>> sums;
  std::map<LineAndColumn, uint64_t> marks;
  std::set<LineAndColumn> with_code;
};

class Builder {
 public:
  explicit Builder(const Executed& executed)
      : executed_(executed),
        target_(executed.target),
        lines_(target_.source_lines()),
        arrivals_(executed.ran.branches().begin(), executed.ran.branches().end()),
        probes_(count_probes(executed)),
        has_plain_discriminators_(!target_.has_flow_sensitive_discriminators()) {
    std::ranges::sort(arrivals_, {}, &Edge::to);
    lines_.for_each_function([this](std::span<const LineRow> rows) { add_function(rows); });
    lines_.for_each_copy([this](std::span<const SourceFrame> frames) { add_inlined(frames); });
  }

  std::map<std::string, FileCoverage> finish() {
    std::map<std::string, FileCoverage> all;
    for (auto& [path, file] : files_) {
      for (const auto& [line, sums] : file.sums) {
        uint64_t& count = file.coverage.lines[line].count;
        for (const auto& [function, sum] : sums) count = std::max(count, sum);
      }
      for (auto& [where, declaration] : file.declarations) list_functions(file, where, declaration);
      if (!file.coverage.lines.empty()) all[path] = std::move(file.coverage);
    }
    return all;
  }

 private:
  File& file_named(std::string_view name) {
    File*& file = by_spelling_[name];
    if (file == nullptr) file = &files_[std::filesystem::path(name).lexically_normal()];
    return *file;
  }

  static bool is_known(const symbols::SourceLine& source) {
    return source.line != 0 && !source.file.empty();
  }

  static bool is_same(const symbols::SourceLine& one, const symbols::SourceLine& other) {
    return one.line == other.line && one.column == other.column && one.file == other.file;
  }

  static LineAndColumn declared_at(const SourceFrame& frame) {
    return {frame.declared_line, frame.declared_column};
  }

  void add_function(std::span<const LineRow> rows) {
    const Compiler producer = Compiler::named(lines_.unit_at(rows[0].start).producer);
    const Unpack unpack = [&](uint32_t packed) {
      const Discriminator parts =
          has_plain_discriminators_ ? producer.unpack(packed) : Discriminator();
      return Discriminator{0, parts.factor, parts.copy};
    };
    FunctionCounts counts = count_lines(executed_, rows, producer, unpack);
    if (!probes_.empty()) raise_to_probes(rows, counts.lines);
    raise_to_duplicates(rows, counts);
    for (const LineCount& line : counts.lines) {
      const SourceFrame& frame = line.frames[0];
      if (is_known(frame.at))
        file_named(frame.at.file).sums[frame.at.line][declared_at(frame)] += line.count;
      if (line.count != 0 && !line.is_guess) {
        for (const SourceFrame& one : line.frames) ran_.insert(one.copy);
      }
    }
    for (const auto& [source, position, count] : counts.marks) {
      file_named(source.file).marks[{source.line, source.column}] += count;
    }
    uint64_t last_start = kOutside;
    for (const LineRow& row : rows) {
      if (!is_known(row.source)) continue;
      add_conditions(row);
      const auto* function = target_.functions().at(row.start).function;
      const bool is_start = function != nullptr && function->start == row.start;
      if (is_start && std::exchange(last_start, row.start) != row.start)
        add_entries(row, *function);
    }
  }

  void raise_to_duplicates(std::span<const LineRow> rows, FunctionCounts& counts) const {
    // For AArch64, GCC moves marks too.
    const bool has_fixed_marks = target_.image().machine() != EM_AARCH64;
    auto missing = count_duplicated(
        executed_, rows, std::span(counts.marks).first(has_fixed_marks ? counts.marks.size() : 0));
    const auto missing_of = [&](const LineCount& line) -> uint64_t& {
      return missing[{line.frames[0].at.file, line.frames[0].at.line}];
    };
    if (missing.empty()) return;
    for (const LineCount& line : counts.lines) {
      missing_of(line) -= std::min(missing_of(line), line.count);
    }
    for (LineCount& line : counts.lines) {
      if (line.count != 0) line.count += std::exchange(missing_of(line), 0);
    }
  }

  // A line that starts a block ran as often as that block.
  void raise_to_probes(std::span<const LineRow> rows, std::vector<LineCount>& lines) const {
    std::map<std::pair<uint64_t, uint32_t>, uint64_t> counts;  // by copy and line
    for (const LineRow& row : rows) {
      if (!row.starts_statement || row.size == 0 || executed_.counts.at(row.start) == 0) continue;
      const std::vector<SourceFrame> frames = lines_.frames_at(row.start);
      const auto probe = probes_.find({row.start, frames.size() - 1});
      if (probe == probes_.end()) continue;
      uint64_t& count = counts[{frames[0].copy, row.source.line}];
      count = std::max(count, probe->second);
    }
    for (LineCount& line : lines) {
      line.count = std::max(line.count, counts[{line.frames[0].copy, line.frames[0].at.line}]);
    }
  }

  void add_conditions(const LineRow& row) {
    if (row.size == 0) return;
    File& file = file_named(row.source.file);
    if (!row.starts_statement) file.with_code.emplace(row.source.line, row.source.column);
    for (uint64_t at = row.start; at - row.start < row.size;) {
      const auto instruction = target_.instruction_at(at);
      if (!instruction) break;
      if (instruction->exit == isa::Exit::kConditional) {
        const uint64_t times = executed_.counts.at(at);
        file.coverage.lines[row.source.line].conditions[at] = {
            times, std::min(times, times_taken(executed_.ran.branches(), at))};
      }
      at += instruction->length;
    }
  }

  // A jump back to a function's first instruction is not a call of it.
  uint64_t entries_at(uint64_t position, const auto& is_loop) const {
    uint64_t count = executed_.counts.at(position);
    for (const Edge& branch : std::ranges::equal_range(arrivals_, position, {}, &Edge::to)) {
      if (is_loop(branch)) count -= std::min(count, branch.count);
    }
    return count;
  }

  void add_entries(const LineRow& first, const symbols::FunctionTable::Function& function) {
    const std::vector<SourceFrame> frames = lines_.frames_at(first.start);
    SourceFrame frame = frames.empty() ? SourceFrame() : frames.back();
    const std::string_view name = name_of_function(target_, first.start, frame);
    if (name.empty()) return;
    if (frame.declared_line == 0 || frame.declared_file.empty()) {
      frame = {.declared_file = first.source.file, .declared_line = first.source.line};
    }
    Declaration& declaration = file_named(frame.declared_file).declarations[declared_at(frame)];
    uint64_t& entries = declaration.entries[name];
    if (is_split_part(function.linkage_name)) {
      declaration.is_split = true;
    } else {
      entries += entries_at(
          first.start, [&](const Edge& branch) { return target_.jumps_within_function(branch); });
    }
  }

  // Clang gives no entry, and its ranges take in the padding before a loop and what it has hoisted.
  uint64_t start_of(const SourceFrame& inlined, uint64_t entry) const {
    if (Compiler::named(lines_.unit_at(entry).producer).family != Compiler::Family::kLlvm)
      return entry;
    for (uint64_t at = entry;;) {
      const std::vector<SourceFrame> frames = lines_.frames_at(at);
      const auto instruction = target_.instruction_at(at);
      if (!instruction || std::ranges::count(frames, inlined.copy, &SourceFrame::copy) == 0)
        return entry;
      const bool is_own =
          frames[0].at.line != 0 && !is_same(frames[0].at, lines_.line_at(entry - 1));
      if (is_own || instruction->exit != isa::Exit::kRunOn) return at;
      at += instruction->length;
    }
  }

  void add_inlined(std::span<const SourceFrame> frames) {
    const SourceFrame& frame = frames[0];
    if (frames.size() == 1 || frame.name.empty() || frame.declared_line == 0) return;
    // Without optimisation only always_inline is inlined, and gcov takes that for no function.
    const uint64_t position = frames.back().entry.value_or(0);
    if (Compiler::is_unoptimised(lines_.unit_at(position).producer)) return;
    Declaration& declaration = file_named(frame.declared_file).declarations[declared_at(frame)];
    declaration.is_inlined = true;
    const std::string_view symbol = symbol_of_inlined(target_, position, frame);
    uint64_t& entries =
        symbol.empty() ? declaration.unnamed[frame.name] : declaration.entries[symbol];
    if (frame.is_part_of(frames[1])) {
      declaration.is_split = true;
      return;
    }
    const auto is_loop = [&](const Edge& branch) {
      return std::ranges::count(lines_.frames_at(branch.from), frame.copy, &SourceFrame::copy) !=
                 0 &&
             target_.jumps_within_function(branch);
    };
    entries +=
        std::max<uint64_t>(frame.entry ? entries_at(start_of(frame, *frame.entry), is_loop) : 0,
                           ran_.count(frame.copy));
  }

  static void list_functions(File& file, const LineAndColumn& where, Declaration& declaration) {
    // Another unit may have had the function out of line, and so a symbol for it.
    const bool is_one = declaration.entries.size() == 1 && declaration.unnamed.size() == 1;
    for (const auto& [name, count] : declaration.unnamed) {
      (is_one ? declaration.entries.begin()->second : declaration.entries[name]) += count;
    }
    // DWARF gives one start for an inlined call that was unrolled, but each has a mark at the
    // function's name. In a function that a macro defines, so has every statement.
    if (declaration.entries.size() == 1 && declaration.is_inlined && !declaration.is_split &&
        !file.with_code.contains(where)) {
      uint64_t& count = declaration.entries.begin()->second;
      count = std::max(count, file.marks[where]);
    }
    uint64_t sum = 0;
    for (const auto& [symbol, count] : declaration.entries) {
      std::string name(symbol);
      std::ranges::replace(name, ',', ';');
      const auto known = file.coverage.functions.find(name);
      if (known != file.coverage.functions.end() && known->second.line != where.first) {
        append(name, ":{}", where.first);
      }
      FileCoverage::Function& function = file.coverage.functions[name];
      function = {where.first, function.count + count};
      sum += count;
    }
    if (const auto line = file.coverage.lines.find(where.first);
        line != file.coverage.lines.end()) {
      line->second.count = std::max(line->second.count, sum);
    }
  }

  const Executed& executed_;
  const Target& target_;
  const symbols::SourceLines& lines_;
  std::vector<Edge> arrivals_;  // the branches, by target
  ProbeCounts probes_;
  bool has_plain_discriminators_;
  std::map<std::string, File> files_;
  std::unordered_map<std::string_view, File*> by_spelling_;
  std::unordered_set<uint64_t> ran_;  // by SourceFrame::copy
};

}  // namespace

std::map<std::string, FileCoverage> coverage_of(const Executed& executed) {
  return Builder(executed).finish();
}

}  // namespace branchline::output::profile
