#include <Zydis/Zydis.h>

#include <array>

#include "isa/arm.h"
#include "isa/instruction.h"
#include "isa/syntax.h"

namespace branchline::isa {
namespace {

using namespace branch;

ZydisDecoder make_decoder(InstructionSet set) {
  ZydisDecoder decoder;
  switch (set) {
    case InstructionSet::kX86Bits16:
      ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_16, ZYDIS_STACK_WIDTH_16);
      break;
    case InstructionSet::kX86Bits32:
      ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LEGACY_32, ZYDIS_STACK_WIDTH_32);
      break;
    default: ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  }
  return decoder;
}

struct Transfer {
  Exit exit = Exit::kRunOn;
  BranchFlags flags = 0;
};

// Opcode FF keeps its operation in the ModRM byte.
Transfer classify_indirect(uint8_t operation) {
  switch (operation) {
    case 2: return {Exit::kIndirectCall, kBranch | kCall};
    case 3: return {Exit::kFar, kBranch | kCall};
    case 4: return {Exit::kIndirectJump, kBranch};
    case 5: return {Exit::kFar, kBranch};
    default: return {};
  }
}

Transfer classify_one_byte(const ZydisDecodedInstruction& decoded) {
  const uint8_t opcode = decoded.opcode;
  if ((opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0) {
    return {Exit::kConditional, kBranch | kConditional};
  }
  switch (opcode) {
    case 0xe8:
      return {decoded.raw.imm[0].value.s == 0 ? Exit::kJump : Exit::kCall, kBranch | kCall};
    case 0xe9:
    case 0xeb: return {Exit::kJump, kBranch};
    case 0xc2:
    case 0xc3: return {Exit::kReturn, kBranch | kReturn};
    case 0xca:
    case 0xcb: return {Exit::kFar, kBranch | kReturn};
    case 0x9a: return {Exit::kFar, kBranch | kCall};
    case 0xea: return {Exit::kFar, kBranch};
    case 0xcc:
    case 0xcd:
    case 0xce: return {Exit::kFar, kBranch | kCall | kInterrupt};
    case 0xcf: return {Exit::kFar, kBranch | kReturn | kInterrupt};
    case 0xff: return classify_indirect(decoded.raw.modrm.reg);
    default: return {};
  }
}

Transfer classify_two_byte(const ZydisDecodedInstruction& decoded) {
  if ((decoded.opcode & 0xf0) == 0x80) return {Exit::kConditional, kBranch | kConditional};
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER: return {Exit::kFar, kBranch | kCall | kSystemCall};
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_SYSEXIT: return {Exit::kFar, kBranch | kReturn | kSystemCall};
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME: return {Exit::kFar, kBranch | kCall | kVmEntry};
    case ZYDIS_MNEMONIC_UIRET: return {Exit::kFar, kBranch | kReturn | kInterrupt};
    default: return {};
  }
}

// Branches that are newer than Zydis 4.0, which rejects them.
std::optional<Instruction> decode_newer_branch(Bytes bytes) {
  constexpr uint8_t kEventReturnLength = 4;
  constexpr uint8_t kAbsoluteJumpLength = 11;
  if (bytes.size() >= kEventReturnLength && (bytes[0] & 0xfe) == 0xf2 && bytes[1] == 0x0f &&
      bytes[2] == 0x01 && bytes[3] == 0xca) {  // FRED's ERETS and ERETU
    return Instruction{kEventReturnLength, Exit::kFar, kBranch | kReturn | kInterrupt};
  }
  if (bytes.size() >= kAbsoluteJumpLength && bytes[0] == 0xd5 && (bytes[1] & 0x88) == 0 &&
      bytes[2] == 0xa1) {  // APX's JMPABS, which is traced like an indirect jump
    return Instruction{kAbsoluteJumpLength, Exit::kIndirectJump, kBranch};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Instruction> decode_instruction(Bytes bytes, InstructionSet set) {
  if (is_arm(set)) return decode_arm(bytes, set);
  ZydisDecoder decoder = make_decoder(set);
  ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
  ZydisDecodedInstruction decoded;
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeInstruction(&decoder, nullptr, bytes.data(), bytes.size(), &decoded))) {
    return decode_newer_branch(bytes);
  }
  Transfer transfer;
  if (decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY) {
    if (decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT) transfer = classify_one_byte(decoded);
    if (decoded.opcode_map == ZYDIS_OPCODE_MAP_0F) transfer = classify_two_byte(decoded);
  }
  return Instruction{decoded.length, transfer.exit, transfer.flags, decoded.raw.imm[0].value.s};
}

std::string disassemble(Bytes bytes, uint64_t address, InstructionSet set) {
  return disassemble(bytes, address, set, Syntax::kAtt);
}

std::string disassemble(Bytes bytes, uint64_t address, InstructionSet set, Syntax syntax) {
  if (is_arm(set)) return disassemble_arm(bytes, address, set);
  const ZydisDecoder decoder = make_decoder(set);
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, syntax == Syntax::kIntel ? ZYDIS_FORMATTER_STYLE_INTEL
                                                          : ZYDIS_FORMATTER_STYLE_ATT);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  for (const auto padding : {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
                             ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_FORMATTER_PROP_IMM_PADDING}) {
    ZydisFormatterSetProperty(&formatter, padding, ZYDIS_PADDING_DISABLED);
  }
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands;
  std::array<char, 256> text;
  const bool known = ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(),
                                                         &decoded, operands.data())) &&
                     ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
                         &formatter, &decoded, operands.data(), decoded.operand_count_visible,
                         text.data(), text.size(), address, nullptr));
  return known ? text.data() : "(bad)";
}

}  // namespace branchline::isa
