#include "query/calls/thunks.h"

#include <algorithm>
#include <initializer_list>

namespace branchline::query::calls {
namespace {

constexpr uint8_t kReturn = 0xc3;
constexpr size_t kLongestPattern = 16;

bool starts_with(Bytes code, std::initializer_list<uint8_t> start) {
  return std::ranges::equal(code.first(start.size()), start);
}

Bytes code_at(Bytes file, uint64_t offset) {
  if (offset >= file.size() || file.size() - offset < kLongestPattern) return {};
  return file.subspan(offset, kLongestPattern);
}

Thunk set_up_at(Bytes file, uint64_t offset) {
  Bytes code = code_at(file, offset);
  if (code.empty()) return Thunk::kNone;
  const bool is_wide = (code[0] & 0xfb) == 0x48;
  if (is_wide) code = code.subspan(1);
  if (starts_with(code, {0x8d, 0x64, 0x24}) && code[3] == (is_wide ? 8 : 4) && code[4] == kReturn) {
    return Thunk::kReturns;
  }
  const bool stores = code[0] == 0x89 && (code[1] & 0xc7) == 0x04 && code[2] == 0x24;
  return stores && code[3] == kReturn ? Thunk::kJumps : Thunk::kNone;
}

// Of `push MEMORY`, with which GCC starts a thunk whose target is not in a register; else 0.
size_t push_length(Bytes code) {
  const size_t prefix = (code[0] & 0xf0) == 0x40 ? 1 : 0;
  const uint8_t operand = code[prefix + 1];
  if (code[prefix] != 0xff || (operand & 0x38) != 0x30) return 0;
  const int mode = operand >> 6;
  const bool indexed = mode != 3 && (operand & 7) == 4;
  const int base = (indexed ? code[prefix + 2] : operand) & 7;
  const size_t displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
  return prefix + 2 + (indexed ? 1 : 0) + displacement;
}

}  // namespace

Thunk thunk_at(Bytes file, uint64_t offset) {
  constexpr uint8_t kCall = 0xe8;
  constexpr size_t kCallLength = 5;
  if (const Thunk set_up = set_up_at(file, offset); set_up != Thunk::kNone) return set_up;
  const Bytes code = code_at(file, offset);
  if (code.empty()) return Thunk::kNone;
  const size_t call = starts_with(code, {0xf3, 0x0f, 0x1e, 0xfa}) ? 4 : push_length(code);
  if (code[call] != kCall) return Thunk::kNone;
  const uint64_t target = offset + call + kCallLength + load<int32_t>(&code[call + 1]);
  return set_up_at(file, target) != Thunk::kNone ? Thunk::kEntry : Thunk::kNone;
}

Thunk a64_thunk_at(Bytes file, uint64_t offset) {
  constexpr uint64_t kMoveAndJump = 0xd61f0200'aa0003f0;
  constexpr uint64_t kSourceRegister = 0x1f << 16;
  const Bytes code = code_at(file, offset);
  const bool is_thunk =
      !code.empty() && (load<uint64_t>(code.data()) & ~kSourceRegister) == kMoveAndJump;
  return is_thunk ? Thunk::kEntry : Thunk::kNone;
}

}  // namespace branchline::query::calls
