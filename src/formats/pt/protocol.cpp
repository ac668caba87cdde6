#include "formats/pt/protocol.h"

#include <bit>

#include "formats/pt/flow.h"
#include "formats/pt/sprint.h"
#include "formats/pt/sync.h"

namespace branchline::formats::pt {
namespace {

using trace::Position;

// A worker that starts at a PSB anchors its cycle count there, while the true anchor may be far
// older. That matters only if the chunk has CYC packets, so the chunk's use of it is noted.
class Seam final : public trace::Seam {
 public:
  explicit Seam(State state) : state(std::move(state)) {}

  bool confirm(const trace::Seam& guess, trace::Seam& exit) const override {
    State guessed = static_cast<const Seam&>(guess).state;
    Clock& exit_clock = static_cast<Seam&>(exit).state.clock;
    const Clock& clock = state.clock;
    const bool anchor_matters = exit_clock.anchor_use.counted || guessed.reader.after_cyc;
    if (!anchor_matters) {
      guessed.clock.anchor = clock.anchor;
      guessed.clock.measured_ticks_per_cycle = clock.measured_ticks_per_cycle;
    }
    if (guessed != state) return false;
    if (!anchor_matters) {
      if (!exit_clock.anchor_use.moved) exit_clock.anchor = clock.anchor;
      exit_clock.measured_ticks_per_cycle = clock.measured_ticks_per_cycle;
    }
    return true;
  }

  Carried carried() const override {
    const Clock& clock = state.clock;
    return {clock.anchor.time, clock.anchor.cycles,
            std::bit_cast<uint64_t>(clock.measured_ticks_per_cycle)};
  }
  void carry(const Carried& carried) override {
    state.clock.anchor = {carried[0], carried[1]};
    state.clock.measured_ticks_per_cycle = std::bit_cast<double>(carried[2]);
  }

  State state;
};

// With cycle counts nearly every step has a time of its own, so a trail forms only where times may
// be left out.
bool can_sprint(const Setup& setup) {
  const trace::Request& request = setup.request;
  if (request.cycles != trace::Request::Cycles::kNone || request.quickness != 0 ||
      request.path != trace::Request::Path::kFastest) {
    return false;
  }
  return request.depth == trace::Depth::kEvents || request.depth == trace::Depth::kCounts ||
         request.adds_up_branches ||
         (request.trail_length >= trace::Request::kLongTrail &&
          (!setup.config.cyc || request.period_ticks != 0));
}

Counting counting_for(const trace::Request& request) {
  if (request.adds_up_branches) return Counting::kBranchRanges;
  return request.depth == trace::Depth::kCounts ? Counting::kBlocks : Counting::kNone;
}

class Decoder final : public trace::Decoder {
 public:
  explicit Decoder(const Setup& setup) : setup_(setup) {
    setup_.switches = &switches_;
    if (setup.config.branches && !setup.config.branch_bits) {
      setup_.request.quickness = std::max(setup.request.quickness, 1);
    }
    if (!can_sprint(setup_)) return;
    sprint_ = std::make_unique<Sprint>(setup.config, setup.blocks, counting_for(setup.request),
                                       setup.request.depth == trace::Depth::kInstructions);
  }

  std::unique_ptr<trace::Seam> start(const trace::Stream& stream, Position from, Position end,
                                     trace::Batch& batch) override {
    State state;
    state.reader.position = from;
    state.clock.restart(setup_.config, stream.spans[from.span].reference);
    state.epoch = stream.spans[from.span].epoch;
    state.time.started = setup_.timeline.timeless();
    state.psb_offset = stream.offset_of(from);
    return run(stream, std::move(state), end, batch);
  }

  std::unique_ptr<trace::Seam> resume(const trace::Stream& stream, const trace::Seam& entry,
                                      Position end, trace::Batch& batch) override {
    return run(stream, static_cast<const Seam&>(entry).state, end, batch);
  }

 private:
  std::unique_ptr<trace::Seam> run(const trace::Stream& stream, State state, Position end,
                                   trace::Batch& batch) {
    state.clock.anchor_use = {};
    Setup setup = setup_;
    if (setup.request.frequency_waits_until && !state.frequency_caught_up) {
      setup.request.depth = std::max(setup.request.depth, trace::Depth::kBranches);
      setup.request.trail_length = 0;
    }
    // Handing over the counts takes a pass over the graph, which a warm-up would not repay.
    const bool sprints = can_sprint(setup) &&
                         (!counts_branch_ranges() ||
                          64 * (stream.offset_of(end) - stream.offset_of(state.reader.position)) >
                              sprint_->graph().edge_count());
    setup.sprint = sprints ? sprint_.get() : nullptr;
    Flow(setup, stream, state, batch).run(end);
    if (sprints) {
      batch.trail_table = &sprint_->graph();
      if (counts_branch_ranges()) add_hits(batch);
    }
    // Only compressed returns read them, and a sprint keeps none otherwise.
    if (!setup_.config.return_compression) state.returns.clear();
    return std::make_unique<Seam>(std::move(state));
  }

  bool counts_branch_ranges() const { return setup_.request.adds_up_branches; }

  void add_hits(trace::Batch& batch) {
    sprint_->move_hits_to(batch.hits);
    batch.path_table = &sprint_->graph();
    if (!batch.hits.items().empty())
      batch.add({.time = batch.latest_time, .kind = trace::Step::Kind::kHits});
  }

  Setup setup_;
  trace::SwitchReader switches_;
  std::unique_ptr<Sprint> sprint_;
};

class Protocol final : public trace::Protocol {
 public:
  explicit Protocol(Config config) : config_(std::move(config)) {}

  std::optional<trace::SyncPoint> find_sync(const trace::Stream& stream, Position from,
                                            Position end) const override {
    for (; from < end; from = {from.span + 1, 0}) {
      const trace::Span& span = stream.spans[from.span];
      const size_t size = span.bytes.size();
      const size_t limit = from.span == end.span ? std::min(end.offset + kPsbSize - 1, size) : size;
      const Bytes found = from_first_psb(span.bytes.first(limit).subspan(from.offset));
      if (found.empty()) continue;
      const size_t offset = limit - found.size();
      const auto tsc = tsc_at_psb(span.bytes.subspan(offset));
      return trace::SyncPoint{{from.span, offset}, tsc ? widen_tsc(*tsc, span.reference) : 0};
    }
    return std::nullopt;
  }

  // Cycle counts line up only at an MTC, and there are many bytes between two of those.
  std::optional<size_t> warm_up(const trace::Request& request) const override {
    if (request.cycles != trace::Request::Cycles::kNone) return std::nullopt;
    return config_.cyc ? 4096 : 512;
  }

  bool numbers_paths() const override { return !config_.cyc; }

  std::unique_ptr<trace::Decoder> make_decoder(const trace::Request& request,
                                               const trace::Timeline& timeline,
                                               trace::BlockCache& blocks) const override {
    return std::make_unique<Decoder>(Setup{config_, request, timeline, blocks});
  }

 private:
  Config config_;
};

}  // namespace

std::unique_ptr<trace::Protocol> make_protocol(Config config) {
  return std::make_unique<Protocol>(std::move(config));
}

}  // namespace branchline::formats::pt
