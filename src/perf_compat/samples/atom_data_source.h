#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <string_view>

namespace branchline::perf_compat::samples {

constexpr uint64_t kNoDataSource = PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) |
                                   PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(LOCK, NA) |
                                   PERF_MEM_S(TLB, NA) | PERF_MEM_S(LVLNUM, NA);

// A perf_mem_data_src from the code in a PEBS record. Only the Atom cores can write those into a
// trace, and only their events for the latency of loads and stores have such a code.
uint64_t atom_data_source(std::string_view cpuid, const perf_event_attr& attr, uint64_t code);

}  // namespace branchline::perf_compat::samples
