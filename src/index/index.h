#pragma once

// What one whole pass over a recording leaves behind, so that later ones can start anywhere.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cut.h"
#include "engine/gaps.h"

namespace branchline::index {

// A cut, and what the query knew there. The query packs its own state.
class Checkpoint {
 public:
  Checkpoint() = default;
  explicit Checkpoint(const engine::Cut& cut);

  uint64_t time() const { return time_; }
  engine::Cut cut() const;
  size_t size() const;  // in bytes, before compression

  std::string state;
  // The rest of the state, by key: only the parts that have changed since the checkpoint before.
  std::vector<std::pair<uint64_t, std::string>> parts;

  void fields(auto& io) { io(time_, cut_, state, parts); }

 private:
  uint64_t time_ = 0;
  std::string cut_;
};

// A set of small numbers, in about a byte each.
class NumberSet {
 public:
  NumberSet() = default;
  explicit NumberSet(std::vector<uint32_t> numbers);

  size_t size() const { return gaps_.size(); }  // in bytes
  // `marked` is by number, and long enough for all of them.
  bool has_any(const std::vector<bool>& marked) const;
  void mark_in(std::vector<bool>& marked) const;

  void fields(auto& io) { io(gaps_); }

 private:
  std::string gaps_;
};

// Leads to a function again: a position in one of the history's files, or else a name that is made
// up, as for a gap.
struct FunctionKey {
  std::optional<uint32_t> file;
  uint64_t position = 0;
  std::string name;
  uint8_t role = 0;

  void fields(auto& io) { io(file, position, name, role); }
};

// What was found for one of the history's files.
struct FoundFile {
  uint32_t file = 0;
  bool with_symbols = false;
  bool lacks_symbols = false;
  uint64_t fingerprint = 0;

  void fields(auto& io) { io(file, with_symbols, lacks_symbols, fingerprint); }
};

struct Index {
  std::vector<Checkpoint> checkpoints;  // by time
  // The functions that were entered before each checkpoint, since the one before it, and last those
  // after all of them.
  std::vector<NumberSet> entered;
  std::vector<FunctionKey> functions;  // by number
  std::string hindsight;
  std::string long_calls;
  // A thread was held back for another, so the checkpoints do not fit a pass that cannot do that.
  bool is_reordered = false;
  engine::Gaps gaps;
  std::vector<FoundFile> files;

  // How many checkpoints are no later than a time.
  size_t checkpoints_until(uint64_t time) const;

  std::string pack() const;
  static Index unpack(std::string_view bytes);
};

}  // namespace branchline::index
