#pragma once

#include "base/input_file.h"
#include "base/warnings.h"
#include "perfdata/recording.h"
#include "query/excerpt.h"

namespace branchline::output::pack {

// Writes that part of the recording as a perf.data, into a temporary file without a name.
InputFile write_excerpt(const perfdata::Recording& recording, const query::Excerpt& excerpt,
                        Warnings& warnings);

}  // namespace branchline::output::pack
