#pragma once

// What is left to OpenCSD: ETMv3 and PTM, and the text of packets. It has process-wide state, so
// all calls into it take one lock.

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/bytes.h"
#include "formats/coresight/etm/unit.h"

namespace branchline::formats::coresight::etm {

class Walker;

// Decodes one span of ETMv3 or PTM, piece by piece.
class LegacyFlow {
 public:
  explicit LegacyFlow(const Unit& unit);
  ~LegacyFlow();

  void run(Bytes piece, bool is_last, Walker& walker);

 private:
  class Session;
  std::unique_ptr<Session> session_;
};

// Appends a heading and a line for each packet, as `perf script -D` does. Unless the trace is
// `framed`, it is the first unit's. `flush` is called now and then, and may empty `out`.
void list_packets(Bytes trace, uint64_t offset, std::span<const Unit> units, bool framed,
                  std::string& out, const std::function<void()>& flush);

}  // namespace branchline::formats::coresight::etm
