#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <map>
#include <vector>

#include "perfdata/features.h"

// The BPF_PROG_INFO feature. It holds the kernel's own structures, which are read only in host
// order. Both readers throw Error if it is damaged.
namespace branchline::perfdata {

struct BpfProgram {
  bpf_prog_info info;  // its pointers are offsets into `arrays`
  Fields arrays;
  bool has_code;
};
std::map<uint32_t, BpfProgram> read_bpf_programs(const Features& features);  // by ID

// As the kernel compiled it.
struct BpfFunction {
  uint64_t address;
  Bytes tag;
  Bytes code;
};
std::vector<BpfFunction> read_bpf_functions(const Features& features);

}  // namespace branchline::perfdata
