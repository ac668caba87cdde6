#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "output/profile/executed.h"

namespace branchline::output::profile {

// How often the functions, lines and branches of a source file ran.
struct FileCoverage {
  struct Function {
    uint32_t line = 0;
    uint64_t count = 0;
  };
  struct Condition {
    uint64_t count;
    uint64_t taken;
  };
  struct Line {
    uint64_t count = 0;
    std::map<uint64_t, Condition> conditions;  // by offset
  };

  std::map<std::string, Function> functions;
  std::map<uint32_t, Line> lines;
};

// By path. All the copies of a function are added up, whether inlined, cloned or of other units.
std::map<std::string, FileCoverage> coverage_of(const Executed& executed);

}  // namespace branchline::output::profile
