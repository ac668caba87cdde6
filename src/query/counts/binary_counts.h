#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "files/binary.h"
#include "query/contexts/context_counts.h"
#include "query/counts/branch_counts.h"
#include "query/layout/first_calls.h"

namespace branchline::query::counts {

// One build of a binary.
struct Build {
  // Old recorders pad a short ID with zeros, so those are left out of any.
  static Build with_id(std::string_view build_id);
  static Build of(const files::Binary& binary);

  // For a file's name: the ID's digits, or "code-" and those of the checksum.
  std::string name() const;
  // For a message.
  std::string described() const;

  auto operator<=>(const Build&) const = default;

  std::string id;
  uint64_t checksum = 0;  // of the code, if it has no ID
};

// All that is known of how one binary ran, without the recordings or the binary.
class BinaryCounts : public BranchCounts {
 public:
  // Counts files store these bits.
  enum Source : uint8_t { kTrace = 1, kBranchStacks = 2, kOperations = 4 };
  enum Lack : uint8_t { kContexts = 1, kFirstCalls = 2, kWholeRun = 4 };
  using Callees = std::map<std::string, uint64_t>;

  // Both throw Error if the counts grow too large. Adding is associative and commutative.
  void add(BinaryCounts other);
  void multiply(uint64_t weight);
  void check_size(uint64_t weight = 1) const;

  // Whether some of it is from samples. Then what has no count may have run all the same.
  bool is_sampled() const { return sources != kTrace; }
  // Whether all is from trace in which nothing was seen to be lost, filtered or overwritten.
  bool is_complete() const { return (lacks & kWholeRun) == 0; }

  std::string path;  // where it ran; of several, the first in byte order
  uint8_t sources = 0;
  uint8_t lacks = 0;  // what any of its recordings was counted without
  // The functions of other files that each indirect branch led to, as far as they have names.
  std::map<uint64_t, Callees> callees;
  query::contexts::ContextCounts contexts;
  layout::FirstCalls first_calls;
};

// The counts of any number of binaries.
class CountSet {
 public:
  // Stands for a module's start.
  static constexpr std::string_view kModuleAnchor = "[module]";

  struct Key {
    Build build;
    // The symbol of the kernel that offsets count from. Empty if they are into the file.
    std::string anchor;

    auto operator<=>(const Key&) const = default;
  };

  void add(const Key& key, BinaryCounts counts);
  void add(CountSet other);
  void multiply(uint64_t weight);

  bool empty() const { return binaries.empty(); }
  bool has(const Build& build) const;

  std::map<Key, BinaryCounts> binaries;
};

}  // namespace branchline::query::counts
