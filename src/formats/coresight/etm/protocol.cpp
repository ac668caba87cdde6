#include "formats/coresight/etm/protocol.h"

#include <algorithm>

#include "formats/coresight/etm/branch_range_counts.h"
#include "formats/coresight/etm/flow.h"
#include "formats/coresight/etm/opencsd.h"

namespace branchline::formats::coresight::etm {
namespace {

using trace::Position;

struct State {
  Position position;
  FlowState flow;
  WalkState walk;
  // OpenCSD's state cannot be copied. Its chunks are decoded in order, each once, so it is shared.
  std::shared_ptr<LegacyFlow> legacy;

  bool operator==(const State&) const = default;
};

class Seam final : public trace::Seam {
 public:
  explicit Seam(State state) : state(std::move(state)) {}

  bool confirm(const trace::Seam& guess, trace::Seam& /*exit*/) const override {
    return static_cast<const Seam&>(guess).state == state;
  }

  State state;
};

class Decoder final : public trace::Decoder {
 public:
  Decoder(const std::vector<Unit>& units, const Setup& setup) : units_(units), setup_(setup) {
    if (setup.request.adds_up_branches) setup_.branch_ranges = &branch_ranges_;
  }

  std::unique_ptr<trace::Seam> start(const trace::Stream& stream, Position from, Position end,
                                     trace::Batch& batch) override {
    State state{.position = from};
    state.walk.shown.span = from.span;
    return run(stream, std::move(state), end, batch);
  }

  std::unique_ptr<trace::Seam> resume(const trace::Stream& stream, const trace::Seam& entry,
                                      Position end, trace::Batch& batch) override {
    return run(stream, static_cast<const Seam&>(entry).state, end, batch);
  }

 private:
  std::unique_ptr<trace::Seam> run(const trace::Stream& stream, State state, Position end,
                                   trace::Batch& batch) {
    Walker walker(setup_, stream, state.walk, batch);
    for (Position& at = state.position; at < end;) {
      const Bytes bytes = stream.spans[at.span].bytes;
      const Unit& unit = units_[stream.spans[at.span].unit];
      const size_t limit = at.span == end.span ? end.offset : bytes.size();
      walker.enter_span(at.span, unit);
      if (unit.is_legacy()) {
        if (!state.legacy) state.legacy = std::make_shared<LegacyFlow>(unit);
        state.legacy->run(bytes.first(limit).subspan(at.offset), limit == bytes.size(), walker);
        at.offset = limit;
      } else {
        at.offset = Flow(setup_, unit, bytes, state.flow, walker).run(at.offset, limit);
      }
      if (at.offset < bytes.size()) break;
      walker.leave_span();
      at = {at.span + 1, 0};
      state.flow = {};
      state.legacy.reset();
    }
    walker.finish();
    branch_ranges_.move_to(batch);
    return std::make_unique<Seam>(std::move(state));
  }

  const std::vector<Unit>& units_;
  Setup setup_;
  BranchRangeCounts branch_ranges_;
};

class Protocol final : public trace::Protocol {
 public:
  Protocol(std::vector<Unit> units, uint64_t kernel_start)
      : units_(std::move(units)), kernel_start_(kernel_start) {}

  std::optional<trace::SyncPoint> find_sync(const trace::Stream& stream, Position from,
                                            Position end) const override {
    for (; from < end; from = {from.span + 1, 0}) {
      const Bytes bytes = stream.spans[from.span].bytes;
      const Unit& unit = units_[stream.spans[from.span].unit];
      const size_t limit = from.span == end.span ? end.offset : bytes.size();
      const size_t offset = unit.is_legacy() ? limit : etm::find_sync(bytes, from.offset, limit);
      if (offset == limit) continue;
      const uint64_t time =
          unit.has_timestamps() ? next_timestamp(bytes, offset + kSyncSize, unit, {}).timestamp : 0;
      return trace::SyncPoint{{from.span, offset}, time};
    }
    return std::nullopt;
  }

  // A count of cycles is a sum over all trace before it.
  std::optional<size_t> warm_up(const trace::Request& request) const override {
    const bool is_serial = request.cycles != trace::Request::Cycles::kNone ||
                           std::any_of(units_.begin(), units_.end(), std::mem_fn(&Unit::is_legacy));
    return is_serial ? std::nullopt : std::optional<size_t>(512);
  }

  std::unique_ptr<trace::Decoder> make_decoder(const trace::Request& request,
                                               const trace::Timeline& timeline,
                                               trace::BlockCache& blocks) const override {
    return std::make_unique<Decoder>(units_, Setup{request, timeline, blocks, kernel_start_});
  }

 private:
  std::vector<Unit> units_;
  uint64_t kernel_start_;
};

}  // namespace

std::unique_ptr<trace::Protocol> make_protocol(std::vector<Unit> units, uint64_t kernel_start) {
  return std::make_unique<Protocol>(std::move(units), kernel_start);
}

}  // namespace branchline::formats::coresight::etm
