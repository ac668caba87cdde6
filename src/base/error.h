#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace branchline {

// Bad input or a failed system call. The program exits with status 1.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A wrong command line. The program exits with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

// "FILE: offset 0x...: PROBLEM"
Error file_error(std::string_view file, uint64_t offset, std::string_view problem);

// "WHAT: " and the text for errno.
Error system_error(std::string_view what);

}  // namespace branchline
