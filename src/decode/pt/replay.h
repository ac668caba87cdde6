#pragma once

#include <algorithm>
#include <span>

#include "decode/pt/sprint.h"
#include "decode/pt/stepper.h"

namespace branchline::decode::pt {

// Goes over the tokens of a sprint's last run for the times. Only those around a timing packet are
// taken block by block, and the last, which leaves the stepper where the run ended.
template <trace::Depth kDepth>
class Replay {
 public:
  Replay(const Sprint& sprint, Stepper<kDepth>& stepper)
      : graph_(sprint.graph()),
        log_(sprint.log()),
        ticks_(sprint.tokens().ticks()),
        stepper_(stepper) {}

  void run() {
    const size_t count = log_.size() - 1;
    if constexpr (!kWrites) skip_forgotten();
    while (token_ < count) {
      stepper_.make_room();
      const size_t next = std::min<size_t>(ticks_.empty() ? count : ticks_[0].token, count - 1);
      token_ < next&& stepper_.has_caught_up() ? pass_tokens(next) : take_token();
    }
    take_ticks(0);
  }

 private:
  // At the other depths, a sprint's blocks are counted or not wanted.
  static constexpr bool kWrites = kDepth == trace::Depth::kInstructions;

  // All that came before a timing packet is forgotten at the first taken branch after it.
  void skip_forgotten() {
    size_t end = log_.size() - 1;
    while (end != 0 && log_[end - 1] % Graph::kEdgesInNode == token::kOnlyZeros) --end;
    while (ticks_.size() > 1 && ticks_[1].token < end) ticks_ = ticks_.subspan(1);
    if (!ticks_.empty() && ticks_[0].token < end) token_ = ticks_[0].token;
  }

  // As many of those before `end` as one step can hold.
  void pass_tokens(size_t end) {
    const size_t first = token_;
    uint64_t instructions = 0;
    for (; token_ < end; ++token_) {
      const uint64_t more = instructions + graph_.instructions()[static_cast<EdgeId>(log_[token_])];
      if (more > UINT16_MAX) break;
      instructions = more;
    }
    stepper_.pass_ways(log_.subspan(first, token_ + 1 - first), instructions);
  }

  void take_token() {
    stepper_.here = graph_.place_of(log_[token_]);
    unsigned zeros = 0;
    graph_.walk(log_[token_], [&](const code::Block& /*block*/, bool taken, bool decides) {
      take_ticks(zeros);
      if (!decides) return stepper_.template pass_direct<kWrites>();
      const code::Place place = stepper_.here;
      stepper_.here = taken ? graph_.place_of(log_[token_ + 1]) : place.next(false);
      stepper_.template decide<false, kWrites>(place, taken);
      ++zeros;
    });
    ++token_;
  }

  void take_ticks(unsigned zeros) {
    for (; !ticks_.empty() && ticks_[0].token == token_ && ticks_[0].zeros == zeros;
         ticks_ = ticks_.subspan(1)) {
      stepper_.make_room();
      stepper_.take_time(ticks_[0].now);
    }
  }

  const Graph& graph_;
  std::span<const Spot> log_;
  std::span<const Tokens::Tick> ticks_;  // that are still to come
  Stepper<kDepth>& stepper_;
  size_t token_ = 0;
};

}  // namespace branchline::decode::pt
