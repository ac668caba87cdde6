#pragma once

#include <elf.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace branchline::emulate {

// A kind of program that can be emulated.
struct Architecture {
  std::string_view name;  // as in uname, and in QEMU's own name
  uint16_t elf_machine;
  std::string_view qemu_cpu;
  std::string_view pmu;
};

// Without ERMS the C library copies in loops, not by `rep movsb`, which QEMU runs byte by byte.
inline constexpr Architecture kX86{"x86_64", EM_X86_64, "max,-erms", "intel_pt"};
// The architected cipher for pointer authentication is very slow to emulate.
inline constexpr Architecture kAArch64{"aarch64", EM_AARCH64, "max,pauth-impdef=on", "cs_etm"};
inline constexpr std::array kArchitectures = {&kX86, &kAArch64};

}  // namespace branchline::emulate
