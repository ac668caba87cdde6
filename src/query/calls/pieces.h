#pragma once

// For an observer that counts code by stack. Workers list the pieces of code that ran between the
// transfers, and add them up once the tracker has said which stack each transfer left.

#include <cstdint>
#include <memory_resource>
#include <mutex>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/published.h"
#include "base/task_pool.h"
#include "trace/batch.h"

namespace branchline::query::calls {

class PathEntry;
class Tracker;
struct Transfers;

struct Piece {
  uint32_t after;  // the index of the transfer before it
  uint32_t code;   // see PieceTable
};

// What the numbers of a PieceTable stand for.
class PieceCode {
 public:
  // Instructions in a row, by file offset.
  struct Span {
    const symbols::Image* image;
    uint64_t start;
    uint64_t end;
  };

  std::span<const Span> spans_of(uint32_t code) const;

 private:
  friend class PieceTable;

  static constexpr uint32_t kPathsInGroup = 1 << 13;

  struct Group {
    std::vector<uint32_t> first_parts;  // by path
    std::vector<uint32_t> first_spans;  // by part, and then their end
    std::vector<Span> spans;
  };

  std::vector<Group> groups_;
  std::vector<Span> steps_;
};

// Numbers the code of pieces: the instructions of a step, or those of a trail's path between two of
// its transfers. Workers share it.
class PieceTable {
 public:
  // Is added to a path's number for each of its transfers that comes before the piece.
  static constexpr uint32_t kNextPart = trace::NumberedTrailTable::kMostPaths;
  static constexpr uint32_t kFirstStep = (UINT8_MAX + 1) * kNextPart;

  // Whether the numbers of this table's paths may be used, as only those of one can.
  bool adopts(const trace::NumberedTrailTable& table, const Published<PathEntry>* entries);
  uint32_t code_of(const trace::Step& step);
  // Once the workers have finished, while the decoders still exist.
  PieceCode spell_out(TaskPool& pool);

 private:
  using StepKey = std::pair<const trace::Block*, uint32_t>;  // with its last instruction and count
  struct StepHash {
    size_t operator()(const StepKey& key) const noexcept {
      return reinterpret_cast<uintptr_t>(key.first) + key.second;
    }
  };

  PieceCode::Group spell_out_group(uint32_t first_path) const;

  std::mutex mutex_;
  const trace::NumberedTrailTable* table_ = nullptr;
  const Published<PathEntry>* entries_ = nullptr;
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<StepKey, uint32_t, StepHash> codes_{&arena_};
  std::vector<PieceCode::Span> steps_;
};

class PieceCounter {
 public:
  virtual ~PieceCounter() = default;

  // In order. Gives the transfers to the tracker, and says for each whose the code after it is.
  virtual void follow(Tracker& tracker, Transfers& transfers, std::span<uint32_t> accounts) = 0;
  // Later, in any order. No two calls at once have the same worker.
  virtual void count(std::span<const Piece> pieces, std::span<const uint32_t> accounts,
                     unsigned worker) = 0;
  // When all are counted.
  virtual void take_code(PieceCode code) = 0;
};

}  // namespace branchline::query::calls
