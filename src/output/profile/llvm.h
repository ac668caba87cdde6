#pragma once

#include "output/profile/format.h"

// The profiles for clang's -fprofile-sample-use.
namespace branchline::output::profile {

extern const Format kLlvm;
extern const Format kLlvmBinary;
extern const Format kLlvmContexts;
extern const Format kLlvmContextsBinary;

}  // namespace branchline::output::profile
