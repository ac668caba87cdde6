#pragma once

#include <cstdint>

namespace branchline::isa {

// What kind of branch was taken. The bits are those that perf gives to scripts and filters.
using BranchFlags = uint16_t;

namespace branch {
constexpr BranchFlags kBranch = 1 << 0;
constexpr BranchFlags kCall = 1 << 1;
constexpr BranchFlags kReturn = 1 << 2;
constexpr BranchFlags kConditional = 1 << 3;
constexpr BranchFlags kSystemCall = 1 << 4;
constexpr BranchFlags kAsync = 1 << 5;
constexpr BranchFlags kInterrupt = 1 << 6;
constexpr BranchFlags kAbort = 1 << 7;
constexpr BranchFlags kTraceBegin = 1 << 8;
constexpr BranchFlags kTraceEnd = 1 << 9;
constexpr BranchFlags kInTransaction = 1 << 10;
constexpr BranchFlags kVmEntry = 1 << 11;
constexpr BranchFlags kVmExit = 1 << 12;

// A branch with none of these leaves the call stack alone, and is neither `c` nor `r` to --itrace.
constexpr BranchFlags kCallOrReturn = kCall | kReturn | kAsync | kTraceBegin | kTraceEnd;
}  // namespace branch

}  // namespace branchline::isa
