#include <Zydis/Zydis.h>

#include "emulate/plugin/guest.h"

namespace branchline::emulate::plugin {
namespace {

BranchKind kind_of(const ZydisDecodedInstruction& decoded) {
  const bool direct = decoded.raw.imm[0].is_relative != 0;
  if (decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) return BranchKind::kIndirectJump;
  switch (decoded.meta.category) {
    case ZYDIS_CATEGORY_COND_BR: return direct ? BranchKind::kConditional : BranchKind::kNone;
    case ZYDIS_CATEGORY_UNCOND_BR: return direct ? BranchKind::kJump : BranchKind::kIndirectJump;
    case ZYDIS_CATEGORY_CALL: return direct ? BranchKind::kCall : BranchKind::kIndirectCall;
    case ZYDIS_CATEGORY_RET:
      return decoded.mnemonic == ZYDIS_MNEMONIC_RET ? BranchKind::kReturn
                                                    : BranchKind::kIndirectJump;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT: return BranchKind::kKernelEntry;
    default: return BranchKind::kNone;
  }
}

bool touches_memory(const ZydisDecodedInstruction& decoded, const ZydisDecodedOperand* operands) {
  if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP) return false;
  for (const auto& operand : std::span(operands, decoded.operand_count)) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.type != ZYDIS_MEMOP_TYPE_AGEN) {
      return true;
    }
  }
  return false;
}

std::optional<Instruction> describe(Bytes bytes, uint64_t address) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  const ZyanStatus status =
      ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &decoded, operands);
  if (bytes.empty() || status == ZYDIS_STATUS_NO_MORE_DATA) return std::nullopt;
  if (!ZYAN_SUCCESS(status)) return Instruction{.can_fault = true};

  Instruction instruction{.kind = kind_of(decoded)};
  if (decoded.raw.imm[0].is_relative != 0) {
    instruction.target = address + decoded.length + decoded.raw.imm[0].value.s;
  }
  const bool memory = touches_memory(decoded, operands);
  const bool division =
      decoded.mnemonic == ZYDIS_MNEMONIC_DIV || decoded.mnemonic == ZYDIS_MNEMONIC_IDIV;
  instruction.can_fault = memory || division;
  if (memory) instruction.quarter_cycles = kMemoryCost;
  if (instruction.kind != BranchKind::kNone) instruction.quarter_cycles += kBranchCost;
  if (division) instruction.quarter_cycles = kDivisionCost;
  return instruction;
}

SystemCall system_call(int64_t number) {
  switch (number) {
    case 9: return SystemCall::kMmap;
    case 11: return SystemCall::kMunmap;
    case 13: return SystemCall::kSigaction;
    case 15: return SystemCall::kSigreturn;
    case 25: return SystemCall::kMremap;
    case 56: return SystemCall::kClone;
    case 57:
    case 58: return SystemCall::kFork;
    case 59: return SystemCall::kExecve;
    case 60:
    case 231: return SystemCall::kExit;
    case 157: return SystemCall::kPrctl;
    default: return SystemCall::kOther;
  }
}

// The vsyscall page is all that lies above user space.
KernelCode kernel_code(uint64_t address) {
  return address >> 47 != 0 ? KernelCode::kSkipped : KernelCode::kNo;
}

}  // namespace

const Guest kX86Guest{describe, system_call, kernel_code, ZYDIS_MAX_INSTRUCTION_LENGTH};

}  // namespace branchline::emulate::plugin
