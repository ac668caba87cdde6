#include "isa/x86_shapes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <tuple>

namespace branchline::isa {
namespace {

auto facts(const std::optional<Instruction>& decoded) {
  const Instruction instruction = decoded.value_or(Instruction{.exit = Exit::kInvalid});
  const bool direct = instruction.exit <= Exit::kCall;
  return std::tuple(instruction.length, instruction.exit, instruction.flags,
                    direct ? instruction.displacement : 0);
}

// Every opcode with every ModRM byte, in a random order, since the first of a shape decides.
TEST(X86Shapes, AgreesWithTheFullDecoder) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::vector<unsigned> cases(size_t{2} * 256 * 256);
  std::generate(cases.begin(), cases.end(), [next = 0U]() mutable { return next++; });
  X86Shapes shapes;
  for (const uint8_t prefix : {0x00, 0x66, 0xf2, 0xf3}) {
    std::shuffle(cases.begin(), cases.end(), random);
    for (const unsigned one : cases) {
      std::array<uint8_t, 32> bytes{};
      uint8_t* at = bytes.data();
      if (prefix != 0) *at++ = prefix;
      if (random() % 4 != 0) *at++ = 0x40 + random() % 16;
      if (one >> 16 != 0) *at++ = 0x0f;
      *at++ = one >> 8;
      *at++ = one;
      if (random() % 4 != 0) std::generate_n(at, 6, std::ref(random));
      ASSERT_EQ(facts(shapes.decode(bytes)),
                facts(decode_instruction(bytes, InstructionSet::kX86Bits64)))
          << testing::PrintToString(bytes);
    }
  }
}

TEST(X86Shapes, RefusesAnInstructionThatIsCutShort) {
  const std::array<uint8_t, 32> call = {0xe8, 1, 2, 3, 4};
  X86Shapes shapes;
  EXPECT_EQ(std::get<0>(facts(shapes.decode(call))), 5);
  EXPECT_FALSE(shapes.decode(Bytes(call).first(4)));
}

}  // namespace
}  // namespace branchline::isa
