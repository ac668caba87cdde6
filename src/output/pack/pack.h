#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "archive/writer.h"
#include "base/warnings.h"
#include "query/session.h"

namespace branchline::output::pack {

struct PackSettings {
  std::optional<int> level;  // zstd's
  bool all_files = false;
};

struct PackTotals {
  uint64_t files = 0;  // besides the recording
  uint64_t original_size = 0;
  uint64_t size = 0;
};

// Writes the recording, or the window of `input.times`, and all that decoding it needs. What cannot
// be found is a warning.
PackTotals pack(query::SessionOptions input, const PackSettings& settings,
                const archive::ArchiveWriter::Sink& sink, Warnings& warnings);

}  // namespace branchline::output::pack
