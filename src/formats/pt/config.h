#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace branchline::formats::pt {

// Hardware faults that only some processors have, by Intel's names. Those that can be handled on
// every processor at no risk (BDM70, SKD022, SKL014, SKL168) have no switch.
struct Errata {
  bool bdm64 = false;   // the branch just before a transaction aborts may get a wrong target
  bool skd007 = false;  // OVF may take the place of all but the first byte of a CYC
  bool skd010 = false;  // the FUP after OVF may be dropped
  bool apl11 = false;   // OVF may be followed by a TIP.PGD though tracing is off
  bool apl12 = false;   // OVF may be followed by a FUP though tracing is off
  bool skz84 = false;   // in a guest, TMA may be corrupt and followed by a stray byte
  bool fup_names_next = false;  // an interrupt at an indirect branch may name the next instruction

  // `cpuid` is as in a recording's header: "GenuineIntel,6,94,3".
  static Errata of(std::string_view cpuid);
};

struct AddressFilter {
  bool traces;       // whether tracing is limited to the range, or stops in it
  uint64_t start;    // an offset in the file, or a kernel address
  uint64_t size;     // 0 for a single trigger address
  std::string file;  // empty for the kernel
};

// As perf stores them: "filter 0x1000/0x20@/bin/ls,tracestop 0x2000/0x10@/bin/ls".
std::vector<AddressFilter> parse_address_filters(std::string_view text);

// How the hardware was set up.
struct Config {
  bool branches = true;
  bool branch_bits = true;  // TNT packets; without them, no code can be walked
  bool return_compression = true;
  bool tsc = true;
  bool cyc = false;
  unsigned cyc_threshold = 0;
  unsigned mtc_period = 0;  // one MTC for 2^n ticks of the crystal
  uint32_t tsc_per_crystal_numerator = 0;
  uint32_t tsc_per_crystal_denominator = 0;
  unsigned nominal_ratio = 0;  // of the TSC to the bus clock
  uint64_t kernel_start = uint64_t{1} << 63;
  // An address in the kernel if threads change where it switches them; 0 if at their records.
  uint64_t switching_kernel = 0;
  Errata errata;
  std::vector<AddressFilter> filters;
};

}  // namespace branchline::formats::pt
