#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/warnings.h"
#include "engine/chunks.h"
#include "input/source.h"
#include "query/filter.h"

namespace branchline::query {

// What a recording itself says is missing from the part that a filter keeps.
struct Losses {
  Losses(const input::Source& source, const Filter& filter);

  uint64_t truncations = 0;
  uint64_t partial_buffers = 0;
  uint64_t collisions = 0;
  uint64_t records = 0;
  uint64_t samples = 0;
  uint64_t throttles = 0;
  uint64_t guest_samples = 0;
  std::map<trace::ErrorCode, uint64_t> errors;   // that `inject` met
  std::map<std::string, uint64_t> not_recorded;  // in the recorder's words
  std::optional<uint64_t> instructions_run;  // if the recorder counted them, and no filter is set
  bool unfinished = false;                   // a pipe whose recorder was killed
};

// Says what is missing from a command's results, and how much. `lists_errors` leaves out what the
// output itself shows as errors.
void warn_about_losses(const std::string& name, const Losses& losses,
                       const engine::Statistics& statistics, bool lists_errors, Warnings& warnings);

// "12.3%", rounded up so that a small loss does not read as none.
std::string share_lost(uint64_t part, uint64_t whole);

}  // namespace branchline::query
