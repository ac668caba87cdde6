#pragma once

// Retpolines and return thunks are known by their code, since they may be inline or have no symbol:
//
//           call set_up                        Thunk::kEntry
//   trap:   pause; lfence; jmp trap
//   set_up: mov %rax, (%rsp); ret              Thunk::kJumps
//       or: lea 8(%rsp), %rsp; ret             Thunk::kReturns

#include <cstdint>

#include "base/bytes.h"

namespace branchline::query::calls {

enum class Thunk : uint8_t { kNone, kEntry, kJumps, kReturns };

// What the x86 code at `offset` of a file is.
Thunk thunk_at(Bytes file, uint64_t offset);
// The same for AArch64, where `mov x16, xN; br x16` stands in for an indirect call.
Thunk a64_thunk_at(Bytes file, uint64_t offset);

}  // namespace branchline::query::calls
