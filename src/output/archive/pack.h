#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "analysis/session.h"
#include "base/warnings.h"
#include "perfdata/archive_writer.h"

namespace branchline::output::archive {

struct PackSettings {
  std::optional<int> level;  // zstd's
  bool all_files = false;
};

struct PackTotals {
  uint64_t files = 0;  // besides the recording
  uint64_t original_size = 0;
  uint64_t size = 0;
};

// Writes the recording and all that decoding it needs. What cannot be found is a warning.
PackTotals pack(analysis::SessionOptions input, const PackSettings& settings,
                const perfdata::ArchiveWriter::Sink& sink, Warnings& warnings);

}  // namespace branchline::output::archive
