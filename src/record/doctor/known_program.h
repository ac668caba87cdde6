#pragma once

#include <cstdint>
#include <string>

namespace branchline::record::doctor {

// A program of a dozen instructions for this processor, whose every branch is known in advance.
struct KnownProgram {
  struct Call {
    uint64_t from;
    uint64_t to;
    uint64_t times;
  };
  static constexpr const char* kLastFunction = "finish";

  Call direct;
  Call indirect;
  uint64_t start;
  uint64_t last_function;
  uint64_t end;
};

// As a static ELF file. Throws Error.
KnownProgram write_known_program(const std::string& path);

}  // namespace branchline::record::doctor
