#pragma once

// What our recorders add to perf's format, in places that perf passes over.

#include <cstdint>
#include <optional>

#include "perfdata/record.h"

namespace branchline::perfdata {

// In the `misc` of each FINISHED_ROUND of a pipe but the last, since a pipe has no other end mark.
constexpr uint16_t kMoreRoundsFollow = 1;

// A note is the body of a READ record, of which perf makes nothing. Each kind spells a word.
enum class NoteKind : uint64_t {
  // Of emulation.
  kTotal = 0x6c746f746e736e69,      // "insntotl": `count` instructions ran
  kNotTraced = 0x6465636172746e75,  // "untraced": the text that follows says what
  // See ThreadNote.
  kSystemCall = 0x6c6c616374737973,  // "systcall"
  kWoken = 0x79625f6e656b6f77,       // "woken_by"
  kDied = 0x64656c6c616e6773,        // "sgnalled"

  kTrigger = 0x2172656767697274,  // "trigger!"
  kWindow = 0x7470726563786521,   // "!excerpt"
  kStack = 0x74615f6b63617473,    // "stack_at"
};

// How each note starts.
struct NoteHead {
  int32_t pid = 0;
  int32_t tid = 0;  // -1 if unknown
  uint64_t count = 0;
  uint64_t id = 0;  // where the record's format has it
  NoteKind kind{};
  uint64_t perfs_id = 0;  // where `perf script -D` looks for it
};

// What a READ record starts with, if it is long enough. Its kind may be none of ours.
template <typename Note = NoteHead>
std::optional<Note> read_note(const Record& record) {
  if (record.type != RecordType::kRead) return std::nullopt;
  const Bytes body = record.body().rest();
  return body.size() >= sizeof(Note) ? std::optional(load<Note>(body.data())) : std::nullopt;
}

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
