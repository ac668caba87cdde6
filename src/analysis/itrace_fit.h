#pragma once

#include "analysis/itrace.h"
#include "base/warnings.h"
#include "engine/source.h"

namespace branchline::analysis {

// Takes out the letters that the source's trace cannot serve, and warns of them.
void fit_to_trace(Itrace& itrace, const engine::Source& source, Warnings& warnings);

}  // namespace branchline::analysis
