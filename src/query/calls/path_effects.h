#pragma once

// A trail is a row of numbered paths, and most of them stay within one function. What a path does
// is worked out from its steps once. From then on, it costs one load.

#include <bit>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>

#include "base/published.h"
#include "base/zeroed_array.h"
#include "query/calls/transfers.h"
#include "trace/path_table.h"

namespace branchline::query::calls {

// Its addresses are offsets, so that it holds wherever the file is loaded.
struct PathEffect {
  enum class Ending : uint8_t {
    kKnown,  // its last branch, if any, is among `transfers`
    kCall,
    kReturn,
    kIndirectJump,
    kUnusual,  // so it has to be taken step by step
  };

  uint64_t start;
  const Function* function;  // at the start; null if that may change
  bool at_entry;
  Thunk thunk;
  Ending ending;
  uint8_t transfer_count;
  uint32_t rest;  // the instructions after its last transfer
  // Of a call, where it returns to. Of an indirect jump, the extent that it is in.
  uint64_t link;
  uint32_t extent_size;
  uint32_t jump_end;  // from `link` to the address after that jump

  // They follow it in memory.
  std::span<const Transfer> transfers() const {
    return {reinterpret_cast<const Transfer*>(this + 1), transfer_count};
  }
};

// A PathEffect in a word that also tells the most common case.
class PathEntry {
 public:
  PathEntry() = default;
  // `instructions` is 0 unless that is all there is to the path.
  PathEntry(const PathEffect* effect, uint16_t instructions)
      : word_(reinterpret_cast<uintptr_t>(effect) << 16 | instructions) {}

  uint16_t plain_instructions() const { return word_; }
  // Null if it is not known yet.
  const PathEffect* effect() const { return std::bit_cast<const PathEffect*>(word_ >> 16); }

 private:
  uint64_t word_ = 0;
};

// Workers share it. Whichever learns a path, the entry says the same.
class PathEffects {
 public:
  // By the number of the path.
  Published<PathEntry>* entries_of(const trace::NumberedTrailTable& table) {
    const std::lock_guard lock(mutex_);
    return entries_.try_emplace(&table, trace::NumberedTrailTable::kMostPaths).first->second.data();
  }

 private:
  std::mutex mutex_;
  std::map<const trace::NumberedTrailTable*, ZeroedArray<Published<PathEntry>>> entries_;
};

}  // namespace branchline::query::calls
