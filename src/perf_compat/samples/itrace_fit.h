#pragma once

#include "base/warnings.h"
#include "input/source.h"
#include "perf_compat/samples/itrace.h"

namespace branchline::perf_compat::samples {

// Takes out the letters that the source's trace cannot serve, and warns of them.
void fit_to_trace(Itrace& itrace, const input::Source& source, Warnings& warnings);

}  // namespace branchline::perf_compat::samples
