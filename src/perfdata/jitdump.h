#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace branchline::perfdata {

// The log of generated code that a JIT compiler writes as jit-PID.dump. Views point into it.
struct JitDump {
  // A load, or a move of a function that was loaded before.
  struct Function {
    uint64_t stamp;
    uint64_t address;
    uint64_t size;
    uint64_t offset;  // of its code in the dump
    std::string_view name;
    bool moved = false;
    Bytes lines;  // the body of its DEBUG_INFO record, if it has one
  };

  struct Line {
    uint64_t offset;  // in the dump, of the first byte that it describes
    uint64_t size;
    uint32_t number;
    std::string_view file;
  };

  uint16_t machine = 0;       // EM_*
  bool counts_ticks = false;  // the stamps are the processor's counter, not CLOCK_MONOTONIC
  bool swapped = false;       // written in the other byte order
  uint64_t first_stamp = 0;   // when it was begun, or else that of its first function
  uint64_t line_bias = 0;     // how far past its code each line's address is
  uint64_t header_size = 0;
  uint64_t intact_size = 0;         // up to the end of the last record that was read
  std::vector<Function> functions;  // as they were written
  std::string problem;              // why the rest of the file could not be read, if it could not

  // None unless they all lie in the function, in order: Node.js 20 writes some damaged tables.
  std::vector<Line> lines_of(const Function& function) const;
};

// Reads all that is intact. It never throws.
JitDump read_jitdump(Bytes bytes);

// Whether mapping this file is a JIT compiler's way to announce its dump.
bool names_jitdump(std::string_view path);

}  // namespace branchline::perfdata
