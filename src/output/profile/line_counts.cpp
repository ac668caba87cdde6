#include "output/profile/line_counts.h"

#include <elf.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

namespace branchline::output::profile {
namespace {

using isa::Exit;
using symbols::LineRow;
using symbols::SourceFrame;
using Frames = std::vector<SourceFrame>;

// What is known of a line in one copy of its code.
struct Tally {
  LineCount line;
  bool has_code = false;
  bool calls = false;
  uint64_t most = 0;  // of its instructions, one of which may have been hoisted
  // The most of what cannot be hoisted: marks, calls and branches.
  uint64_t anchored = 0;
  bool is_anchored = false;  // by a mark or a call
  uint64_t doubtful = 0;     // the most of the marks that may lie on either side of a label

  uint64_t count(bool has_marks) const {
    if (!has_marks || !is_anchored) return most;
    return std::max(anchored, has_code ? std::min(doubtful, most) : doubtful);
  }
};

class Counter {
 public:
  Counter(const Executed& executed, const Unpack& unpack)
      : executed_(executed),
        lines_(executed.target.source_lines()),
        unpack_(unpack),
        hoists_marks_(executed.target.image().machine() == EM_AARCH64) {}

  void add_code(const LineRow& row) {
    if (row.starts_statement) statements_.push_back({&row, fallen_into(row.start)});
    Tally* tally = nullptr;
    const uint32_t factor = unpack_(row.source.discriminator).factor;
    for (uint64_t at = row.start; at - row.start < row.size;) {
      const auto instruction = executed_.target.instruction_at(at);
      if (!instruction) return;
      if (move_to(at) || tally == nullptr) {
        tally = &tally_of(frames_, row.source);
        places_[{row.source.file, row.source.line}].emplace_back(at, tally);
      }
      const uint64_t count = executed_.counts.at(at);
      tally->has_code = true;
      tally->line.bytes += count * instruction->length;
      tally->most = std::max(tally->most, count * factor);
      const bool calls =
          instruction->exit == Exit::kCall || instruction->exit == Exit::kIndirectCall;
      if (calls || instruction->exit == Exit::kConditional) {
        tally->anchored = std::max(tally->anchored, count * factor);
        if (hoists_marks_) note_anchor(row.source, count * factor);
      }
      tally->calls = tally->calls || calls;
      tally->is_anchored = tally->is_anchored || calls;
      last_ = {at, *instruction};
      at += instruction->length;
    }
  }

  FunctionCounts finish(bool has_marks) {
    FunctionCounts counts;
    for (const auto& [row, fallen] : statements_) {
      if (!has_marks && row->size != 0) continue;
      const uint32_t factor = unpack_(row->source.discriminator).factor;
      const uint64_t most = executed_.counts.at(row->start) * factor;
      const uint64_t least = std::min(most, fallen.value_or(most) * factor);
      add_statement(*row, least, most);
      if (has_marks) counts.marks.push_back({row->source, row->start, least});
    }
    std::optional<Line> previous;
    for (auto& [key, tally] : tallies_) {
      if (std::exchange(previous, key.first) != key.first) {
        counts.lines.push_back({std::move(tally.line.frames), 0, 0, true});
      }
      LineCount& line = counts.lines.back();
      line.count += tally.count(has_marks || !tally.has_code);
      line.bytes += tally.line.bytes;
      line.is_guess = line.is_guess && !tally.has_code && (tally.line.is_guess || !has_marks);
    }
    return counts;
  }

 private:
  using Line = std::tuple<uint64_t, uint32_t, uint32_t, std::string_view>;
  struct Statement {
    const LineRow* row;
    std::optional<uint64_t> fallen;
  };

  // Returns whether the frames have changed.
  bool move_to(uint64_t position) {
    if (position - frames_start_ < frames_reach_) return false;
    frames_start_ = position;
    frames_reach_ = UINT64_MAX - position;
    frames_ = lines_.frames_at(position, &frames_reach_);
    if (frames_.empty()) {
      const auto part = executed_.target.functions().at(position);
      frames_reach_ = std::min(frames_reach_, part.end - position);
      frames_.push_back({.copy = ~part.start});
    }
    return true;
  }

  Tally& tally_of(std::span<const SourceFrame> frames, const symbols::SourceLine& source) {
    const Discriminator parts = unpack_(source.discriminator);
    const auto [entry, is_new] =
        tallies_.try_emplace({{frames[0].copy, source.line, parts.base, source.file}, parts.copy});
    if (is_new) {
      entry->second.line.frames.assign(frames.begin(), frames.end());
      entry->second.line.frames[0].at = source;
    }
    return entry->second;
  }

  void note_anchor(const symbols::SourceLine& source, uint64_t count) {
    for (const SourceFrame& frame : frames_) {
      uint64_t& most =
          anchors_[{frame.copy, &frame == frames_.data() ? source.line : frame.at.line}];
      most = std::max(most, count);
    }
  }

  // How often the instruction before went on to this position, if it can.
  std::optional<uint64_t> fallen_into(uint64_t position) const {
    const auto& [at, instruction] = last_;
    if (at + instruction.length != position || instruction.exit == Exit::kJump ||
        instruction.exit == Exit::kIndirectJump || instruction.exit == Exit::kReturn) {
      return std::nullopt;
    }
    const uint64_t count = executed_.counts.at(at);
    if (instruction.exit != Exit::kConditional) return count;
    return count - std::min(count, times_taken(executed_.ran.branches(), at));
  }

  // DWARF gives frames to instructions only. A mark may come before the code of its own copy, so it
  // goes to the copy that has code of its line nearby. Empty if none has.
  std::span<const SourceFrame> owner_of(const LineRow& row) {
    const auto is_there = [&](const SourceFrame& frame) {
      return frame.at.line == row.source.line && frame.at.file == row.source.file;
    };
    const auto caller = std::find_if(frames_.begin() + 1, frames_.end(), is_there);
    const auto known = places_.find({row.source.file, row.source.line});
    if (caller != frames_.end() || known == places_.end()) return {caller, frames_.end()};

    const auto& places = known->second;
    auto near = std::ranges::lower_bound(places, row.start, {}, &CountedAddress::first);
    if (near == places.end() ||
        (near != places.begin() && row.start - near[-1].first < near->first - row.start)) {
      --near;
    }
    const Frames& nearest = near->second->line.frames;
    const auto here = std::ranges::find(frames_, nearest[0].function, &SourceFrame::function);
    return here != frames_.end() ? std::span<const SourceFrame>(here, frames_.end()) : nearest;
  }

  void add_statement(const LineRow& row, uint64_t least, uint64_t most) {
    move_to(row.start);
    const std::span<const SourceFrame> owner = owner_of(row);
    Tally& tally = tally_of(owner.empty() ? frames_ : owner, row.source);
    if (hoists_marks_ && tally.calls) {
      const SourceFrame& frame = tally.line.frames[0];
      most = std::min(most, anchors_[{frame.copy, frame.at.line}]);
      least = std::min(least, most);
    }
    tally.is_anchored = true;
    tally.anchored = std::max(tally.anchored, least);
    tally.doubtful = std::max(tally.doubtful, most);
    tally.line.is_guess = tally.line.is_guess || owner.empty() || least != most;
  }

  using CountedAddress = std::pair<uint64_t, const Tally*>;

  const Executed& executed_;
  const symbols::SourceLines& lines_;
  const Unpack& unpack_;
  // For AArch64, GCC schedules across blocks, marks included. A line with a call then runs no more
  // often than its calls and branches, with those that are inlined there.
  bool hoists_marks_;
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> anchors_;  // by copy and line
  Frames frames_;
  uint64_t frames_start_ = 0;
  uint64_t frames_reach_ = 0;
  std::pair<uint64_t, isa::Instruction> last_;
  std::map<std::pair<Line, uint32_t>, Tally> tallies_;  // by line, and then by copy of the loop
  std::map<std::pair<std::string_view, uint32_t>, std::vector<CountedAddress>>
      places_;  // of each line's code
  std::vector<Statement> statements_;
};

}  // namespace

FunctionCounts count_lines(const Executed& executed, std::span<const LineRow> rows,
                           const Compiler& producer, const Unpack& unpack) {
  Counter counter(executed, unpack);
  for (const LineRow& row : rows) counter.add_code(row);
  // Without marks, any row that changes the line is said to start a statement.
  const auto is_mark = [](const LineRow& row, const LineRow& next) {
    return row.starts_statement && row.size == 0 && !next.starts_statement;
  };
  return counter.finish(producer.family == Compiler::Family::kGcc &&
                        std::ranges::adjacent_find(rows, is_mark) != rows.end());
}

}  // namespace branchline::output::profile
