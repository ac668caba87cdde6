#pragma once

#include <cstdint>
#include <vector>

#include "files/binary.h"

namespace branchline::symbols {

// The places in the file's code whose addresses the code from `start` to `end` may put into a
// register, directly or from the GOT. All are file offsets. It does not decode x86 in order, so the
// caller must check that a result is the start of a function.
std::vector<uint64_t> find_taken_addresses(const files::Binary& binary, uint64_t start,
                                           uint64_t end);

}  // namespace branchline::symbols
