#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perfdata/sample.h"
#include "symbols/image.h"
#include "symbols/resolver.h"

// What a profile holds: samples added up by all that a report can tell apart.
namespace branchline::perf_compat::report {

// As the keys srcline and srcfile show it.
struct SourceName {
  std::string line = "??:0";
  std::string file;

  auto operator<=>(const SourceName&) const = default;
};

// A function, or one address if it is in none.
struct FunctionOrAddress {
  const symbols::Image* image = nullptr;
  mutable const symbols::Symbol* symbol = nullptr;  // see Profile::tell_apart()
  uint64_t address = 0;                             // 0 if there is a symbol, and likewise the next
  uint64_t relative_address = 0;
  perfdata::CpuMode mode = perfdata::CpuMode::kUnknown;
  const SourceName* source = nullptr;  // if it is known, and a key shows it

  const SourceName& source_name() const {
    static const SourceName unknown;
    return source != nullptr ? *source : unknown;
  }

  static FunctionOrAddress of(const symbols::Location& location) {
    if (location.symbol != nullptr) return {location.image, location.symbol, 0, 0, location.mode};
    return {location.image, nullptr, location.address, location.relative_address, location.mode};
  }

  bool operator==(const FunctionOrAddress&) const = default;
};

// An order that depends on neither pointers nor the order of loading.
bool precedes(const FunctionOrAddress& left, const FunctionOrAddress& right);

using Stack = std::vector<const FunctionOrAddress*>;  // innermost first

// Fields of BranchEntry::flags.
constexpr uint64_t kPredictionMask =
    perfdata::BranchEntry::kMispredicted | perfdata::BranchEntry::kPredicted;
constexpr int kCyclesShift = 4;
constexpr uint64_t kCyclesMask = 0xffff;

// An interned name, so its address identifies it.
struct Name {
  std::string_view text;

  bool operator==(const Name& other) const { return text.data() == other.text.data(); }
};

// What a sample says of its cost and of its access to memory.
struct Access {
  uint64_t weight = 0;
  uint64_t data_source = 0;
  uint64_t address = 0;
  uint64_t physical_address = 0;
  uint64_t symbol_offset = 0;
  uint16_t latency = 0;
  const FunctionOrAddress* place = nullptr;  // of `address`

  bool operator==(const Access&) const = default;
};

// What the samples of one tally have in common.
struct Origin {
  const perfdata::Event* event = nullptr;
  uint64_t thread = 0;  // its identity
  Name comm;
  int32_t pid = -1;
  int32_t tid = -1;
  int32_t cpu = -1;
  bool hidden = false;  // filtered out: it counts towards the totals only
  const FunctionOrAddress* place = nullptr;
  const Stack* stack = nullptr;
  const Access* access = nullptr;  // if a key looks at it
  // For an entry of a branch stack. `place` is then the target.
  const FunctionOrAddress* source = nullptr;
  uint64_t branch_flags = 0;
  perfdata::CpuMode sample_mode = perfdata::CpuMode::kUnknown;

  bool operator==(const Origin&) const = default;
};

struct Weight {
  uint64_t period = 0;
  uint64_t samples = 0;

  bool operator==(const Weight&) const = default;
  void operator+=(const Weight& other) {
    period += other.period;
    samples += other.samples;
  }
};

struct Tally {
  Weight weight;
  uint64_t first_time = UINT64_MAX;
};

// Where the instructions of a trace ran: in a function, or in a mapping's code without symbols. The
// place of that is the one whose relative address is 0.
struct Site {
  const Origin* origin;  // without a place
  FunctionOrAddress place;

  bool operator==(const Site&) const = default;
};

struct AddressCount {
  uint64_t address;  // relative
  Weight weight;
  uint32_t site;
};

// Instructions without a symbol. An address may come more than once.
struct AddressCounts {
  std::span<const Site* const> sites;
  std::span<const AddressCount> counts;
};

inline uint64_t bits(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 32);
}

}  // namespace branchline::perf_compat::report
