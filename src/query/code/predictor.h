#pragma once

#include <array>
#include <cstdint>
#include <utility>

namespace branchline::query::code {

// The model by which a branch is called predictable: a two-level predictor of its own. The context
// is its last eight outcomes, and whether their latest run is as long as the run of that outcome
// before, which is how a loop with a fixed count shows its end. A two-bit counter for each context
// predicts the outcome. In a new context, a counter for the whole branch does.
class Predictor {
 public:
  // What one thread has seen the branch do.
  class History {
   public:
    bool differs_from_last(bool taken) const { return run_ != 0 && taken != last(); }

   private:
    friend class Predictor;

    bool last() const { return (outcomes_ & 1) != 0; }
    unsigned context() const { return outcomes_ << 1 | (run_ == last_runs_[last()] ? 1 : 0); }
    void add(bool taken) {
      if (differs_from_last(taken)) last_runs_[last()] = std::exchange(run_, 0);
      ++run_;
      outcomes_ = outcomes_ << 1 | (taken ? 1 : 0);
    }

    uint8_t outcomes_ = 0;
    uint32_t run_ = 0;
    std::array<uint32_t, 2> last_runs_ = {};  // by outcome
  };

  // Returns whether it had predicted the outcome. The first counts as predicted.
  bool learn(History& history, bool taken) {
    if (overall_ == kNew) overall_ = taken ? kTaken : kNotTaken;
    uint8_t& counter = counters_[history.context()];
    const bool was_right = ((counter != kNew ? counter : overall_) >= kTaken) == taken;
    counter = counter != kNew ? moved(counter, taken) : taken ? kTaken : kNotTaken;
    overall_ = moved(overall_, taken);
    history.add(taken);
    return was_right;
  }

 private:
  static constexpr uint8_t kNew = 0;
  static constexpr uint8_t kSurelyNotTaken = 1;
  static constexpr uint8_t kNotTaken = 2;
  static constexpr uint8_t kTaken = 3;
  static constexpr uint8_t kSurelyTaken = 4;

  static uint8_t moved(uint8_t counter, bool taken) {
    if (counter == (taken ? kSurelyTaken : kSurelyNotTaken)) return counter;
    return taken ? counter + 1 : counter - 1;
  }

  uint8_t overall_ = kNew;
  std::array<uint8_t, 512> counters_ = {};  // by context
};

}  // namespace branchline::query::code
