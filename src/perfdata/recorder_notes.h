#pragma once

// What our recorders add to perf's format, in places that perf passes over.

#include <cstdint>

namespace branchline::perfdata {

// In the `misc` of each FINISHED_ROUND of a pipe but the last, since a pipe has no other end mark.
constexpr uint16_t kMoreRoundsFollow = 1;

// The body of a READ record that tells how emulation went.
struct EmulationNote {
  enum class Kind : uint64_t {
    kTotal = 0x6c746f746e736e69,      // "insntotl": `count` instructions ran
    kNotTraced = 0x6465636172746e75,  // "untraced": the text that follows says what
  };

  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t count = 0;
  uint64_t id = 0;  // where the record's format has it
  Kind kind = Kind::kTotal;
  uint64_t perfs_id = 0;  // where `perf script -D` looks for it
};

// Identifies a file in an MMAP2 that has no build ID. It stands in the inode's generation, of which
// the kernel uses only the low half: this mark, and then 24 bits each for the code and the whole.
struct MapChecksum {
  static constexpr uint64_t kMark = uint64_t{0xc5c5} << 48;
  static constexpr int kPartBits = 24;
  static constexpr uint64_t kPartMask = (uint64_t{1} << kPartBits) - 1;

  // An MMAP2 with a build ID has only the code's part, in the three bytes after the ID's size. Its
  // top bit is always set.
  static constexpr uint64_t kBesideBuildId = uint64_t{1} << (kPartBits - 1);

  static constexpr uint64_t code_part(uint64_t word) { return word >> kPartBits & kPartMask; }
  static constexpr bool is_one(uint64_t word) { return word >> 48 << 48 == kMark; }
};

}  // namespace branchline::perfdata
