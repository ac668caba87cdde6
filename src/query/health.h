#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "query/losses.h"
#include "query/session.h"
#include "trace/batch.h"

namespace branchline::query {

// What was lost between the program and the decoded trace.
struct Health {
  Losses losses;
  uint64_t instructions = 0;
  // Of the traced time, the part that does not lie between an error and the next instruction. For
  // trace without times: of the bytes, those that were not passed over. Never more than the share
  // of the instructions that ran.
  double share_decoded = 1;
  uint64_t resolution = 0;  // the usual step of the clock while code runs, in nanoseconds

  std::map<trace::ErrorCode, uint64_t> errors;  // but for those from missing files and guests
  std::map<std::string, uint64_t> missing;      // the errors, by Image::problem()
  uint64_t breaks = 0;                          // places where a stream does not continue
  bool cut_short = false;

  engine::Statistics statistics;
};

Health examine(Session& session);

}  // namespace branchline::query
