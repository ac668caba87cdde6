#pragma once

#include <cstdint>
#include <string_view>

// The other side of include/branchline/mark.h. Programs have these compiled in, so they never
// change.
namespace branchline::perfdata::marks {

constexpr const char* kVariable = "BRANCHLINE_MARKS";
constexpr std::string_view kFlagSection = "branchline_marks";
// The third argument of a prctl(PR_GET_NAME) whose fourth is the flag's address.
constexpr uint64_t kFlagFollows = 0x6b72616d6c62;

// A thread that takes this name for a moment asks for a snapshot.
constexpr std::string_view kSnapshotName = "branchline:keep";

// What a mark jumps over at its start.
constexpr size_t kSignatureSize = 8;
constexpr std::string_view kX86Signature("\x0f\x1f\x84\x00mark", kSignatureSize);
constexpr std::string_view kArmSignature("\xbf\x2d\x8c\xd2\x5f\x6e\xad\xf2", kSignatureSize);
// The loop that follows, up to and including its closing jump, is no longer than this.
constexpr uint64_t kLongestLoop = 24;

}  // namespace branchline::perfdata::marks
