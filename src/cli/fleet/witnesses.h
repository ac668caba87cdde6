#pragma once

#include <string>

#include "output/profile/binaries.h"
#include "query/fleet/total.h"
#include "query/session.h"

// A profile is written from counts, but its binary or its debug information may be only in an
// archive, or at a path that only a recording knows. So each build has a witness: the recording in
// which to look.
namespace branchline::cli::fleet {

// For the answer from that one recording.
// With `seeks_lines`, a path that leads to debug information beats one that does not.
void note_witness(const query::SessionOptions& input, bool seeks_lines,
                  query::fleet::Answer& answer);

void consult_witnesses(const query::fleet::Answer& answer, query::SessionOptions options,
                       output::profile::Binaries& binaries);

}  // namespace branchline::cli::fleet
