#pragma once

#include <functional>
#include <memory>
#include <span>

#include "perf_compat/samples/sample.h"
#include "perfdata/record.h"
#include "perfdata/records.h"

namespace branchline::engine {
struct Statistics;
}

namespace branchline::perf_compat::samples {

// Takes one stretch of the samples at a time, and is used again for later ones. Several consumers
// work at once, each on a stretch of its own.
class Consumer {
 public:
  virtual ~Consumer() = default;

  // These are called on one worker. No two consumers are on the same worker at once, so what a
  // command keeps for each worker needs no lock.
  virtual void begin(unsigned worker) = 0;
  virtual void sample(const Sample& sample) = 0;
  virtual void error(const perfdata::AuxtraceError& /*error*/) {}
  // `sample` is the record's sample_id, with the thread that the record is about.
  virtual void record(const perfdata::Record& /*record*/, const Sample& /*sample*/) {}

  // Many samples at once, in place of sample(). `sample` has what they share, and may be changed.
  //
  // A block's instructions, at the offsets `starts` from `sample.ip`. Only with Needs::adds_up.
  virtual void instructions(Sample& sample, std::span<const uint16_t> starts) {
    const uint64_t first = sample.ip;
    for (const uint16_t start : starts) {
      sample.ip = first + start;
      this->sample(sample);
    }
  }
  // Branches without their instructions, for a consumer that says it can do without those.
  virtual bool takes_branches(const perfdata::Event& /*event*/) const { return false; }
  virtual void branches(Sample& /*sample*/, std::span<const Branch> /*branches*/) {}

  // Called on the main thread, in the order of the stretches.
  virtual void finish() {}
};

// What a command asks for. The less it is, the less is decoded.
struct Needs {
  std::function<std::unique_ptr<Consumer>()> make_consumer;
  std::function<bool(const perfdata::Record&)> wants_record;  // for Consumer::record()
  // For a live recording: called now and then, when all samples so far have been taken.
  std::function<void(const engine::Statistics&)> on_pause;
  bool drops_when_behind = false;  // rather than fall behind a live recording
  bool call_depth = false;
  // Unless asked, call chains are true and depths follow perf's rules.
  enum class Stacks : uint8_t { kTrueChains, kTrue, kPerfs } stacks = Stacks::kTrueChains;
  bool cycles = false;
  bool hidden_samples = false;
  bool every_error = false;  // perf shows at most two for a missing file
  bool adds_up = false;      // the order of samples does not matter, and they may have `repeats`
  // With `adds_up`: threads and CPUs are not told apart, except by name.
  bool merges_threads = false;
  bool takes_added_stacks = false;  // see Itrace::adds_callchains
  bool in_order = false;   // each stretch must be finished before the next begins, all on worker 0
  size_t window_size = 0;  // the steps of trace in a stretch; 0 to choose
};

}  // namespace branchline::perf_compat::samples
