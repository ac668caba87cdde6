#pragma once

// The layout of an archive, which docs/archive.md describes. Every later release must read what
// this one writes: add roles freely, and change nothing else without a new version.

#include <bit>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace branchline::archive {

// What a member is for. A reader ignores roles that it does not know.
namespace role {
constexpr std::string_view kRecording = "recording";
constexpr std::string_view kCode = "code";        // a file that ran
constexpr std::string_view kSymbols = "symbols";  // its symbol table, if that is in another file
constexpr std::string_view kLines = "lines";      // its DWARF, likewise
constexpr std::string_view kSharedLines = "shared-lines";  // what dwz moved out of several of those
constexpr std::string_view kSplitLines = "split-lines";    // a .dwo file
constexpr std::string_view kSplitPackage = "split-package";  // a .dwp file
constexpr std::string_view kKallsyms = "kallsyms";
constexpr std::string_view kKcore = "kcore";
constexpr std::string_view kJitDump = "jitdump";
constexpr std::string_view kPerfMap = "perf-map";
}  // namespace role

// A file as the recording knows it, wherever it was found.
struct FileKey {
  std::string_view role;
  std::string_view name;
  std::string_view build_id;  // raw bytes; empty if unknown

  auto operator<=>(const FileKey&) const = default;
};

namespace layout {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kVersion = 1;

// Both are frames that zstd skips, so that its own tool can test and decompress an archive.
// The version follows the first, and the index's offset lies between the halves of the second.
constexpr std::string_view kHeaderStart{"\x5b\x2a\x4d\x18\x10\0\0\0branchline\r\n", 20};
constexpr std::string_view kTrailerStart{"\x5c\x2a\x4d\x18\x10\0\0\0", 8};
constexpr std::string_view kTrailerEnd = "the end\n";
constexpr uint64_t kHeaderSize = kHeaderStart.size() + sizeof kVersion;
constexpr uint64_t kTrailerSize = kTrailerStart.size() + sizeof(uint64_t) + kTrailerEnd.size();
constexpr uint32_t kPaddingMagic = 0x184d2a50;

// The name of the first member of a recording that was a directory.
constexpr std::string_view kDirectoryHead = "data";

constexpr uint64_t kLargestBlock = 16 << 20;
constexpr uint64_t kLargestIndex = 64 << 20;
constexpr uint64_t kMostFiles = 1 << 18;
constexpr uint64_t kMostMembers = 1 << 18;
constexpr uint64_t kMostRecordingParts = 1 << 14;
// Work and disk space stay in proportion to the archive. A writer pads what would pack tighter.
constexpr uint64_t kMostExpansion = 1024;

}  // namespace layout
}  // namespace branchline::archive
