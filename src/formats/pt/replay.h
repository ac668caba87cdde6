#pragma once

#include <algorithm>
#include <span>

#include "formats/pt/sprint.h"
#include "formats/pt/stepper.h"

namespace branchline::formats::pt {

// Goes over the tokens of a sprint's last run for the times. Only those around a timing packet or
// an estimate are taken block by block, and the last, which leaves the stepper where the run ended.
template <trace::Depth kDepth>
class Replay {
 public:
  Replay(const Sprint& sprint, Stepper<kDepth>& stepper)
      : graph_(sprint.graph()), run_(sprint.last_run()), stepper_(stepper) {}

  void run() {
    const size_t count = run_.log.size() - 1;
    const bool keeps_time = kWrites || !run_.ticks.empty() || stepper_.keeps_time();
    std::span<const uint32_t> exits =
        run_.kernel_exits.first(keeps_time ? run_.kernel_exits.size() : 0);
    const auto take_exits_before = [&](size_t token) {
      for (; !exits.empty() && exits[0] < token; exits = exits.subspan(1))
        take_through(exits[0], true);
    };
    for (const Pause& pause : std::span(run_.pauses)) {
      if (!kWritesPauses && (pause.timed || !keeps_time)) continue;
      take_exits_before(pause.token);
      take_through(pause.token, keeps_time);
    }
    take_exits_before(count);
    if (token_ < count) take_through(count - 1, keeps_time);
    take_ticks(0);
  }

 private:
  // At the other depths, a sprint's blocks are counted or not wanted.
  static constexpr bool kWrites = kDepth == trace::Depth::kInstructions;
  static constexpr bool kCountsBranchRanges = kDepth == trace::Depth::kBranches;
  static constexpr bool kWritesPauses = kWrites || kCountsBranchRanges;

  void take_through(size_t last, bool keeps_time) {
    if (!keeps_time) token_ = last;
    if constexpr (!kWrites) skip_forgotten(last);
    while (token_ <= last) {
      stepper_.make_room();
      if (kWrites && has_met_clock_ && stepper_.has_caught_up()) skip_ticks_within_period(last);
      const size_t next = run_.ticks.empty() ? last : std::min<size_t>(run_.ticks[0].token, last);
      token_ < next&& stepper_.has_caught_up() ? pass_tokens(next) : take_token();
    }
  }

  // All that came before a timing packet is forgotten at the first taken branch after it.
  void skip_forgotten(size_t last) {
    size_t end = last + 1;
    while (end != token_ && run_.log[end - 1] % Graph::kEdgesInNode == token::kOnlyZeros) --end;
    const auto later = std::ranges::lower_bound(run_.ticks, end, {}, &Tick::token);
    if (later == run_.ticks.begin()) return;
    run_.ticks = {later - 1, run_.ticks.end()};
    drop_past_pauses();
    token_ = run_.ticks[0].token;
    if (!run_.pauses.empty() && run_.pauses[0].token < token_) stepper_.forget_estimate();
  }

  void drop_past_pauses() {
    while (!run_.pauses.empty() && run_.pauses[0].token < token_) {
      run_.pauses = run_.pauses.subspan(1);
    }
  }

  // Once an instruction has run in a period of time, none is sampled until the clock nears the
  // period's end. Each instruction counts as a tick on top of the last time that was stated.
  void skip_ticks_within_period(size_t last) {
    const uint64_t period_end = stepper_.period_end();
    if (period_end == 0) return;
    const std::span<const Tick> ticks = run_.ticks;
    const uint64_t spare = stepper_.instructions() + token::kMostInstructions + 2;
    size_t kept = 0;
    size_t token = token_;
    uint64_t instructions = 0;
    uint64_t passed = 0;
    // Ticks are tried in strides, since most lie far from the end.
    for (size_t next = 0; next < ticks.size() && ticks[next].token <= last;) {
      for (; token < ticks[next].token; ++token) {
        instructions += graph_.instructions(run_.log[token]);
      }
      size_t first = next;
      while (first != 0 && ticks[first - 1].token == token) --first;
      while (next + 1 < ticks.size() && ticks[next + 1].token == token) ++next;
      if (instructions > UINT16_MAX || ticks[next].now + instructions + spare >= period_end) break;
      kept = first;
      passed = instructions;
      next += 1 + std::min(next, kLongestStride);
    }
    if (kept == 0) return;
    run_.ticks = ticks.subspan(kept);
    stepper_.pass_paths(run_.log.subspan(token_, ticks[kept].token + 1 - token_), passed);
    token_ = ticks[kept].token;
  }

  // As many of those before `end` as one step can hold.
  void pass_tokens(size_t end) {
    const size_t first = token_;
    uint64_t instructions = 0;
    for (; token_ < end; ++token_) {
      const uint64_t more = instructions + graph_.instructions(run_.log[token_]);
      if (more > UINT16_MAX) break;
      instructions = more;
    }
    stepper_.pass_paths(run_.log.subspan(first, token_ + 1 - first), instructions);
  }

  void take_token() {
    drop_past_pauses();
    const bool pauses = !run_.pauses.empty() && run_.pauses[0].token == token_;
    const trace::LoadedBlock target = graph_.place_of(run_.log[token_ + 1]);
    stepper_.here = graph_.place_of(run_.log[token_]);
    unsigned zeros = 0;
    graph_.walk(run_.log[token_], [&](const trace::Block& block, bool taken, bool decides) {
      take_ticks(zeros);
      if (!decides) return stepper_.template pass_direct<kWrites>();
      ++zeros;
      const trace::LoadedBlock place = stepper_.here;
      if (taken && pauses) {
        take_pause(place, block.is_direct() ? place.next(true).address() : run_.pauses[0].target,
                   target);
      } else if (taken && stepper_.enters_user_space(place, target.address())) {
        stepper_.template leave_kernel<kWrites>(target);
      } else {
        stepper_.here = taken ? target : place.next(false);
        stepper_.template decide<false, kWrites>(place, taken);
      }
    });
    has_met_clock_ = !pauses;
    ++token_;
  }

  void take_pause(trace::LoadedBlock place, uint64_t left_for, trace::LoadedBlock resumed) {
    // The range is among the hits, but not the two ends of the pause.
    if constexpr (kCountsBranchRanges) stepper_.add({.kind = trace::Step::Kind::kCounted});
    stepper_.template pause<kWritesPauses>(place, left_for);
    take_ticks(Tick::kInPause);
    stepper_.template resume<kWritesPauses>(resumed);
  }

  void take_ticks(unsigned zeros) {
    std::span<const Tick>& ticks = run_.ticks;
    for (; !ticks.empty() && ticks[0].token == token_ && ticks[0].zeros == zeros;
         ticks = ticks.subspan(1)) {
      stepper_.make_room();
      stepper_.take_time(ticks[0].now);
    }
  }

  static constexpr size_t kLongestStride = 16;

  const Graph& graph_;
  Run run_;  // with the ticks and pauses that are still to come
  Stepper<kDepth>& stepper_;
  size_t token_ = 0;
  bool has_met_clock_ = false;  // an instruction has run since the last tick or pause
};

}  // namespace branchline::formats::pt
