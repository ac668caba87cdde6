#pragma once

#include <map>
#include <memory>

#include "formats/spe/data_source.h"
#include "trace/decoder.h"

namespace branchline::formats::spe {

struct Config {
  std::map<int32_t, SourceCoding> codings;  // by CPU
  SourceCoding usual_coding = SourceCoding::kUnknown;
  // A narrow counter wraps. A timestamp means the first time from `counter_start` on that fits it.
  uint64_t counter_start = 0;
  uint64_t counter_mask = UINT64_MAX;
};

std::unique_ptr<trace::Protocol> make_protocol(Config config);

}  // namespace branchline::formats::spe
