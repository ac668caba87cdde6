#pragma once

#include <cstddef>

namespace branchline::fuzz {

// An input starts with two bytes that choose what to do with the rest.
constexpr size_t kSubjectByte = 0;  // which file or option it stands for
constexpr size_t kCommandByte = 1;  // which of that subject's commands reads it
constexpr size_t kPrefixSize = 2;

}  // namespace branchline::fuzz
