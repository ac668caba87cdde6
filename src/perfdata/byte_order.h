#pragma once

#include <cstdint>
#include <span>

#include "perfdata/event.h"
#include "perfdata/record.h"

// Turns what a machine of the other byte order wrote into host order, in place.
namespace branchline::perfdata {

void swap_attr(std::span<uint8_t> attr);

// `record.bytes` must be writable. `event` lays out a kernel record, and is null for others.
void swap_record(const Record& record, const Event* event);

}  // namespace branchline::perfdata
