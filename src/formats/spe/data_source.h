#pragma once

#include <cstdint>

#include "trace/operation.h"

namespace branchline::formats::spe {

// The architecture leaves the values of a data source packet to each core.
enum class SourceCoding : uint8_t { kUnknown, kArm, kAmpereOne };

// From the core's MIDR_EL1. A version 1 header gets only the cores that perf 6.1 knows.
SourceCoding source_coding_of(uint64_t midr, uint64_t header_version);

// The perf_mem_data_src of a load or store whose traits are set.
uint64_t describe_access(const trace::Operation& operation, bool is_store, uint16_t source,
                         SourceCoding coding);

}  // namespace branchline::formats::spe
