#include <Zydis/Zydis.h>

#include <array>
#include <cstring>

#include "emulate/plugin/guest.h"
#include "emulate/plugin/memory.h"
#include "emulate/plugin/registers.h"

namespace branchline::emulate::plugin {
namespace {

constexpr Register kRax{"rax", 0};
constexpr Register kRdx{"rdx", 2};
constexpr Register kRsp{"rsp", 4};
constexpr Register kRsi{"rsi", 6};
constexpr Register kRdi{"rdi", 7};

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

bool switches_stack(const ZydisDecodedInstruction& decoded, const ZydisDecodedOperand* operands) {
  const auto is = [&](unsigned index, ZydisRegister name) {
    return index < decoded.operand_count_visible &&
           operands[index].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[index].reg.value == name;
  };
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MOV: return is(0, ZYDIS_REGISTER_RSP) && !is(1, ZYDIS_REGISTER_RBP);
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_XCHG: return is(0, ZYDIS_REGISTER_RSP) || is(1, ZYDIS_REGISTER_RSP);
    default: return false;
  }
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
  instruction.switches_stack = switches_stack(decoded, operands);
  if (memory) instruction.quarter_cycles = kMemoryCost;
  if (instruction.kind != BranchKind::kNone) instruction.quarter_cycles += kBranchCost;
  if (division) instruction.quarter_cycles = kDivisionCost;
  return instruction;
}

// The vsyscall page is all that lies above user space.
KernelCode kernel_code(uint64_t address) {
  return address >> 47 != 0 ? KernelCode::kSkipped : KernelCode::kNo;
}

// The kernel's rt_sigframe, in words: a return address, a ucontext and a siginfo.
using Frame = std::array<uint64_t, 55>;

std::optional<SignalFrame> signal_frame(uint64_t stack) {
  enum Word { kFlags = 1, kLink = 2, kStack = 21, kAddress = 22, kSegments = 24, kFloatState = 29 };
  constexpr uint16_t kUserCodeSegment = 0x33;
  constexpr uint64_t kFarthestFloatState = 1024;
  const auto frame = read_value<Frame>(stack);
  if (!frame || (*frame)[kLink] != 0 ||
      static_cast<uint16_t>((*frame)[kSegments]) != kUserCodeSegment ||
      (*frame)[kFloatState] - stack > kFarthestFloatState) {
    return std::nullopt;
  }
  return SignalFrame{(*frame)[kAddress], (*frame)[kStack],
                     reinterpret_cast<uint64_t*>(stack) + kFlags};
}

// Before version 9, QEMU starts a handler with its stack 8 bytes off the ABI's alignment, so vector
// instructions fault, as in the unwinder that pthread_cancel runs. The frame has no pointer to
// itself.
void align_signal_frame() {
  constexpr uint64_t kStep = 8;
  const uint64_t stack = read_register(kRsp);
  if (stack % (2 * kStep) != 0 || !can_write_registers()) return;
  auto* const frame = reinterpret_cast<uint8_t*>(stack);
  std::memmove(frame - kStep, frame, sizeof(Frame));
  for (const Register& pointer : {kRsp, kRsi, kRdx}) {
    write_register(pointer, read_register(pointer) - kStep);
  }
}

}  // namespace

const Guest kX86Guest{.describe = describe,
                      .kernel_code = kernel_code,
                      .longest_instruction = ZYDIS_MAX_INSTRUCTION_LENGTH,
                      .stack_pointer = kRsp,
                      .first_argument = kRdi,
                      .result = kRax,
                      .signal_frame = signal_frame,
                      .align_signal_frame = align_signal_frame};

}  // namespace branchline::emulate::plugin
