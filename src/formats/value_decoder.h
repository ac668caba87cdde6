#pragma once

#include <memory>
#include <utility>

#include "trace/decoder.h"

namespace branchline::formats {

// A decoder whose whole state is one small value with a `position`.
template <typename State>
class ValueDecoder : public trace::Decoder {
 public:
  std::unique_ptr<trace::Seam> start(const trace::Stream& stream, trace::Position from,
                                     trace::Position end, trace::Batch& batch) final {
    return std::make_unique<Seam>(run(stream, cold_state(from), end, batch));
  }

  std::unique_ptr<trace::Seam> resume(const trace::Stream& stream, const trace::Seam& entry,
                                      trace::Position end, trace::Batch& batch) final {
    return std::make_unique<Seam>(run(stream, static_cast<const Seam&>(entry).state, end, batch));
  }

 private:
  struct Seam final : trace::Seam {
    explicit Seam(State state) : state(std::move(state)) {}

    bool confirm(const trace::Seam& guess, trace::Seam& /*exit*/) const override {
      return state == static_cast<const Seam&>(guess).state;
    }

    State state;
  };

  virtual State cold_state(trace::Position from) const { return {.position = from}; }
  virtual State run(const trace::Stream& stream, State state, trace::Position end,
                    trace::Batch& batch) = 0;
};

}  // namespace branchline::formats
