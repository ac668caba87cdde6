#pragma once

#include <memory>
#include <vector>

#include "emulate/protocol.h"
#include "emulate/sink.h"

namespace branchline::emulate {

constexpr uint64_t kEtmSyncPeriod = 4096;  // in bytes, as Linux sets it

struct EtmSettings {
  bool timestamps;
  bool context_ids;
  bool cycle_counts;
  bool return_stack;
  std::vector<uint8_t> trace_ids;  // by the CPU's index
};

// ETMv4 instruction trace of A64 code at EL0, without speculation. `settings` must outlive it.
std::unique_ptr<Encoder> make_etm_encoder(const EtmSettings& settings, std::shared_ptr<Sink> sink);

}  // namespace branchline::emulate
