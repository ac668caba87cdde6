#include "output/profile/compiler.h"

#include <algorithm>

#include "base/text.h"

namespace branchline::output::profile {
namespace {

// In LLVM's discriminators, a zero takes one bit; any other number takes 7 bits, or 14 if it is
// above 31.
uint32_t take_component(uint32_t& packed) {
  const uint32_t bits = packed;
  if ((bits & 1) != 0) {
    packed >>= 1;
    return 0;
  }
  const bool is_long = (bits & 0x40) != 0;
  packed >>= is_long ? 14 : 7;
  return (bits >> 1 & 0x1f) | (is_long ? (bits >> 7 & 0x7f) << 5 : 0);
}

}  // namespace

Compiler Compiler::named(std::string_view producer) {
  // Such as "GNU C++17 12.2.0 -O2".
  if (producer.starts_with("GNU ") && !producer.starts_with("GNU AS ")) {
    const std::string_view version = producer.substr(producer.find(' ', 4) + 1);
    return {Family::kGcc, static_cast<unsigned>(
                              parse_unsigned(version.substr(0, version.find('.'))).value_or(0))};
  }
  const bool is_llvm = producer.find("clang") != producer.npos ||
                       producer.find("flang") != producer.npos ||
                       producer.find("LLVM") != producer.npos;
  return {is_llvm ? Family::kLlvm : Family::kOther};
}

bool Compiler::is_unoptimised(std::string_view producer) {
  if (named(producer).family != Family::kGcc || producer.find(" -") == producer.npos) return false;
  const size_t level = producer.rfind(" -O");
  return level == producer.npos || producer.substr(level).starts_with(" -O0");
}

Discriminator Compiler::unpack(uint32_t discriminator) const {
  if (reads_gcov_3()) {
    return {discriminator & 0xff, std::max(discriminator >> 8 & 0x7f, 1U),
            discriminator >> 15 & 0x7ff};
  }
  if (family == Family::kGcc) return {discriminator};
  if (is_probe(discriminator)) return {};
  const uint32_t base = take_component(discriminator);
  return {base, std::max(take_component(discriminator), 1U)};
}

}  // namespace branchline::output::profile
