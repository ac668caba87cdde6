#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "history/kernel_code.h"

namespace branchline::files {

// The pages that may hold code, by a kallsyms: sorted and apart. None if it hides its addresses.
std::vector<history::KernelCore::Range> plan_kcore(std::string_view kallsyms);

// Those pages of /proc/kcore, as an ELF core file. Throws Error.
std::vector<uint8_t> copy_running_kernel(std::string_view kallsyms);

}  // namespace branchline::files
