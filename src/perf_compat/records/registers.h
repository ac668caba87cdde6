#pragma once

#include <array>
#include <string>
#include <string_view>

namespace branchline::perf_compat {

// The register for each bit of a sample_regs mask.
using RegisterNames = std::array<std::string, 64>;

// `arch` is as uname gives it, or empty for this machine's.
const RegisterNames& register_names(std::string_view arch);

}  // namespace branchline::perf_compat
