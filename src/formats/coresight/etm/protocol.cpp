#include "formats/coresight/etm/protocol.h"

#include <algorithm>

#include "formats/coresight/etm/branch_range_counts.h"
#include "formats/coresight/etm/flow.h"
#include "formats/coresight/etm/opencsd.h"
#include "formats/value_decoder.h"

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

class Decoder final : public ValueDecoder<State> {
 public:
  Decoder(const SplitTrace& source, const Setup& setup) : source_(source), setup_(setup) {
    if (setup.request.adds_up_branches) setup_.branch_ranges = &branch_ranges_;
  }

 private:
  State cold_state(Position from) const override {
    return {.position = from, .walk = {.shown = {.span = from.span}}};
  }

  State run(const trace::Stream& stream, State state, Position end, trace::Batch& batch) override {
    Walker walker(setup_, stream, state.walk, batch);
    for (Position& at = state.position; at < end;) {
      const trace::Span& span = stream.spans[at.span];
      const Unit& unit = source_.unit_of(span);
      const size_t limit = at.span == end.span ? end.offset : span.bytes.size();
      const size_t size = limit - at.offset;
      const size_t wanted = size + SplitTrace::kMargin;
      const Bytes bytes = source_.read(span, at.offset, room_.room(wanted).first(wanted));
      walker.enter_span(at.span, unit);
      if (unit.is_legacy()) {
        if (!state.legacy) state.legacy = std::make_shared<LegacyFlow>(unit);
        state.legacy->run(bytes.first(size), limit == span.bytes.size(), walker);
        at.offset = limit;
      } else {
        at.offset = Flow(setup_, source_, span, state.flow, walker).run(bytes, at.offset, size);
      }
      if (at.offset < span.bytes.size()) break;
      walker.leave_span();
      at = {at.span + 1, 0};
      state.flow = {};
      state.legacy.reset();
    }
    walker.finish();
    branch_ranges_.move_to(batch);
    return state;
  }

  const SplitTrace& source_;
  Setup setup_;
  GrowingArray<uint8_t> room_;
  BranchRangeCounts branch_ranges_;
};

class Protocol final : public trace::Protocol {
 public:
  Protocol(std::shared_ptr<const SplitTrace> source, uint64_t kernel_start)
      : source_(std::move(source)), kernel_start_(kernel_start) {}

  std::optional<trace::SyncPoint> find_sync(const trace::Stream& stream, Position from,
                                            Position end) const override {
    for (; from < end; from = {from.span + 1, 0}) {
      const trace::Span& span = stream.spans[from.span];
      const Unit& unit = source_->unit_of(span);
      const size_t limit = from.span == end.span ? end.offset : span.bytes.size();
      const size_t offset = unit.is_legacy() ? limit : source_->find_sync(span, from.offset, limit);
      if (offset == limit) continue;
      const uint64_t time = unit.has_timestamps()
                                ? source_->next_timestamp(span, offset + kSyncSize, {}).timestamp
                                : 0;
      return trace::SyncPoint{{from.span, offset}, time};
    }
    return std::nullopt;
  }

  // A count of cycles is a sum over all trace before it.
  std::optional<size_t> warm_up(const trace::Request& request) const override {
    constexpr uint32_t kCountsCycles = 1 << 4;  // in TRCCONFIGR
    const bool is_serial = std::ranges::any_of(source_->units(), [&](const Unit& unit) {
      return unit.is_legacy() || (request.cycles != trace::Request::Cycles::kNone &&
                                  (unit.config & kCountsCycles) != 0);
    });
    return is_serial ? std::nullopt : std::optional<size_t>(512);
  }

  std::unique_ptr<trace::Decoder> make_decoder(const trace::Request& request,
                                               const trace::Timeline& timeline,
                                               trace::BlockCache& blocks) const override {
    return std::make_unique<Decoder>(*source_, Setup{request, timeline, blocks, kernel_start_});
  }

 private:
  std::shared_ptr<const SplitTrace> source_;
  uint64_t kernel_start_;
};

}  // namespace

std::unique_ptr<trace::Protocol> make_protocol(std::shared_ptr<const SplitTrace> source,
                                               uint64_t kernel_start) {
  return std::make_unique<Protocol>(std::move(source), kernel_start);
}

}  // namespace branchline::formats::coresight::etm
