#include "isa/x86_shapes.h"

#include <array>
#include <initializer_list>

namespace branchline::isa {
namespace {

constexpr unsigned kSecondMap = 0x100;  // opcodes after 0F
constexpr size_t kLongest = 24;         // of what is read, which may go past the instruction

enum class Form : uint8_t { kPlain, kModrm, kIrregular };

// See the opcode maps in Intel's Software Developer's Manual, volume 2, appendix A.
constexpr auto kForms = [] {
  std::array<Form, 2 * kSecondMap> forms{};
  const auto set = [&](Form form, unsigned map,
                       std::initializer_list<std::pair<unsigned, unsigned>> ranges) {
    for (const auto& [first, last] : ranges) {
      for (unsigned opcode = first; opcode <= last; ++opcode) forms[map + opcode] = form;
    }
  };
  for (unsigned row = 0; row < 0x40; row += 8) set(Form::kModrm, row, {{0, 3}});
  set(Form::kModrm, 0,
      {{0x63, 0x63},
       {0x69, 0x69},
       {0x6b, 0x6b},
       {0x80, 0x8d},
       {0xc0, 0xc1},
       {0xc6, 0xc7},
       {0xd0, 0xd3},
       {0xf6, 0xf7},
       {0xfe, 0xff}});
  // More prefixes, other encodings, and opcodes in which the register chooses the operation.
  set(Form::kIrregular, 0,
      {{0x26, 0x26},
       {0x2e, 0x2e},
       {0x36, 0x36},
       {0x3e, 0x3e},
       {0x40, 0x4f},
       {0x62, 0x62},
       {0x64, 0x67},
       {0x8e, 0x8f},
       {0xc4, 0xc5},
       {0xd5, 0xd5},
       {0xd8, 0xdf},
       {0xf0, 0xf0},
       {0xf2, 0xf3}});
  set(Form::kIrregular, kSecondMap, {{0x00, 0xff}});
  set(Form::kModrm, kSecondMap,
      {{0x10, 0x18},
       {0x1e, 0x1f},
       {0x28, 0x2f},
       {0x40, 0x76},
       {0x7e, 0x7f},
       {0x90, 0x9f},
       {0xa3, 0xa5},
       {0xab, 0xad},
       {0xaf, 0xb7},
       {0xba, 0xc6},
       {0xd0, 0xfe}});
  set(Form::kPlain, kSecondMap, {{0x80, 0x8f}, {0xc8, 0xcf}});
  return forms;
}();

constexpr auto kPrefixes = [] {
  std::array<uint8_t, 256> numbers{};
  numbers[0x66] = 1;
  numbers[0xf2] = 2;
  numbers[0xf3] = 3;
  return numbers;
}();

// The ModRM byte with its index byte and displacement.
unsigned address_size(const uint8_t* modrm) {
  const unsigned mode = modrm[0] >> 6;
  const unsigned indexed = (modrm[0] & 7) == 4 && mode != 3 ? 1 : 0;
  const unsigned absolute = (modrm[indexed] & 7) == 5 && mode == 0 ? 4 : 0;
  return 1 + indexed + absolute + (0x0410 >> 4 * mode & 7);
}

}  // namespace

std::optional<Instruction> X86Shapes::decode(Bytes bytes) {
  const auto ask = [bytes] { return decode_instruction(bytes, InstructionSet::kX86Bits64); };
  if (bytes.size() < kLongest) return ask();
  const uint8_t* at = bytes.data();
  const unsigned prefix = kPrefixes[*at];
  at += prefix != 0 ? 1 : 0;
  const unsigned wide = (*at & 0xf8) == 0x48 ? 1 : 0;
  at += (*at & 0xf0) == 0x40 ? 1 : 0;
  const unsigned map = *at == 0x0f ? 1 : 0;
  const unsigned opcode = map * kSecondMap + at[map];
  at += 1 + map;

  const Form form = kForms[opcode];
  const bool begins_transaction = (opcode & ~1U) == 0xc6 && *at >= 0xf8;
  if (form == Form::kIrregular || begins_transaction) return ask();
  const unsigned has_modrm = form == Form::kModrm ? ~0U : 0;
  const unsigned variant = ((*at >> 3 & 7) | (*at >= 0xc0 ? 8 : 0)) & has_modrm;
  at += address_size(at) & has_modrm;
  const auto known_size = static_cast<unsigned>(at - bytes.data());

  if (shapes_.empty()) shapes_.resize(kShapeCount);
  Shape& shape = shapes_[((prefix * 2 + wide) * 2 * kSecondMap + opcode) * 16 + variant];
  if (shape.exit == Exit::kUndecoded) {
    const auto first = ask();
    if (!first) return first;
    shape = {first->flags, opcode == 0xe8 ? Exit::kCall : first->exit,
             static_cast<uint8_t>(first->length - known_size)};
  }
  const int32_t displacement = shape.operand_size == 1 ? load<int8_t>(at) : load<int32_t>(at);
  const bool calls_next = shape.exit == Exit::kCall && displacement == 0;
  return Instruction{static_cast<uint8_t>(known_size + shape.operand_size),
                     calls_next ? Exit::kJump : shape.exit, shape.flags, displacement};
}

}  // namespace branchline::isa
