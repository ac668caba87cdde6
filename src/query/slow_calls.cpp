#include "query/slow_calls.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "query/calls/walk.h"
#include "symbols/function_lookup.h"

namespace branchline::query {

using calls::Edge;
using calls::Function;
using calls::Thread;

// Times one recording's calls. Whatever a thread did before `seen_until` was timed in an earlier
// one, and here may have holes; so that one's starts count, and not these.
class SlowCalls::Timer final : public calls::Observer {
 public:
  explicit Timer(const SlowCalls& owner)
      : has_run(owner.has_run_), threads(owner.threads_), limits_(owner.limits_) {
    for (const CallLimit& limit : limits_) lookups_.emplace_back(limit.function);
  }

  void enter(const Thread& thread, const Function& function, Edge edge) override {
    Running& running = running_of(thread);
    if (edge == Edge::kSwitch || function.role == Function::Role::kGap) {
      if (thread.now > running.seen_before) running.past->starts.clear();
      return;
    }
    for (const size_t limit : limits_of(function)) {
      has_run[limit] = true;
      std::vector<Open>& open = open_on(thread);
      if (std::ranges::find(open, limit, &Open::limit) != open.end()) continue;
      Open& call = open.emplace_back(Open{thread.depth, limit, thread.now});
      if (edge != Edge::kCut && thread.now > running.seen_before) continue;
      const auto earlier = running.past->starts.find(limit);
      call.known_start = earlier != running.past->starts.end()
                             ? earlier->second
                             : std::max(thread.now, running.seen_before);
    }
  }

  void leave(const Thread& thread, Edge edge) override {
    Running& running = running_of(thread);
    if (edge == Edge::kTailCall) return;
    std::vector<Open>& open = open_on(thread);
    if (edge == Edge::kSwitch) {
      for (Open& call : open) call.was_suspended = true;
      return;
    }
    for (; !open.empty() && open.back().depth >= thread.depth; open.pop_back()) {
      if (thread.now < running.seen_before) continue;
      close(open.back(), thread, *running.past, edge == Edge::kCut);
    }
  }

  bool takes_sums() const override { return true; }

  // Calls that are short all together hold no slow one.
  bool take_sums(const Thread& thread, const calls::CallSums& sums) override {
    Running& running = running_of(thread);
    for (const calls::CallSums::Node& node : sums.nodes.subspan(1)) {
      for (const size_t limit : limits_of(*node.function)) {
        if (sums.time > limits_[limit].nanoseconds || running.past->starts.contains(limit)) {
          return false;
        }
        has_run[limit] = true;
      }
    }
    return true;
  }

  void abandon(uint64_t stack) override { open_[stack].clear(); }

  std::optional<uint64_t> earliest_suspended() const {
    std::optional<uint64_t> earliest;
    for (const auto& [stack, open] : open_) {
      if (!open.empty()) earliest = std::min(earliest.value_or(UINT64_MAX), open.front().start);
    }
    return earliest;
  }

  std::vector<Call> slow;
  std::vector<bool> has_run;
  std::map<int32_t, Past> threads;

 private:
  struct Open {
    uint32_t depth;
    size_t limit;
    uint64_t start;
    std::optional<uint64_t> known_start;
    bool was_suspended = false;
  };

  struct Running {
    Past* past = nullptr;
    uint64_t seen_before = 0;
  };

  std::vector<Open>& open_on(const Thread& thread) {
    if (current_ == nullptr || current_->first != thread.stack.id) [[unlikely]] {
      current_ = &*open_.try_emplace(thread.stack.id).first;
    }
    return current_->second;
  }

  Running& running_of(const Thread& thread) {
    if (thread.index >= running_.size()) running_.resize(thread.index + 1);
    Running& running = running_[thread.index];
    if (running.past == nullptr) {
      running.past = &threads[thread.who.tid];
      running.past->pid = thread.who.pid;
      running.seen_before = running.past->seen_until;
    }
    running.past->seen_until = std::max(running.past->seen_until, thread.now);
    return running;
  }

  const std::vector<size_t>& limits_of(const Function& function) {
    if (function.index >= matches_.size()) matches_.resize(function.index + 1);
    std::optional<std::vector<size_t>>& known = matches_[function.index];
    if (known) return *known;
    std::vector<size_t>& found = known.emplace();
    for (size_t limit = 0; function.symbol != nullptr && limit < limits_.size(); ++limit) {
      const symbols::Image& image = *function.identity.image;
      if (lookups_[limit].names(image, *function.symbol) ||
          lookups_[limit].may_be_chosen(image, *function.symbol)) {
        found.push_back(limit);
      }
    }
    return found;
  }

  // A call that is cut off goes on in the next recording, unless a gap follows.
  void close(const Open& call, const Thread& thread, Past& past, bool is_cut) {
    const uint64_t known = call.known_start.value_or(call.start);
    const uint64_t start = call.was_suspended ? std::min(known, call.start) : known;
    if (is_cut) {
      past.starts[call.limit] = start;
      return;
    }
    past.starts.erase(call.limit);
    if (thread.now > start && thread.now - start > limits_[call.limit].nanoseconds) {
      slow.push_back({call.limit, thread.who.pid, thread.who.tid, start, thread.now});
    }
  }

  const std::vector<CallLimit>& limits_;
  std::deque<symbols::FunctionLookup> lookups_;
  std::vector<std::optional<std::vector<size_t>>> matches_;  // by function
  std::vector<Running> running_;                             // by thread
  std::map<uint64_t, std::vector<Open>> open_;               // by stack
  std::pair<const uint64_t, std::vector<Open>>* current_ = nullptr;
};

std::vector<SlowCalls::Call> SlowCalls::take(Session& session, bool is_last) {
  calls::Walk walk(session, {});
  if (walk.clock() == calls::Clock::kNone) throw Error("the trace has no times");
  std::unique_ptr<Timer> timer;
  walk.run([&]() -> calls::Observer& { return *(timer = std::make_unique<Timer>(*this)); });
  threads_ = std::move(timer->threads);
  has_run_ = std::move(timer->has_run);
  needs_trace_from_ = timer->earliest_suspended();

  std::vector<Call> slow = std::move(timer->slow);
  for (const auto& [tid, past] : threads_) {
    for (const auto& [limit, start] : past.starts) {
      if (is_last && past.seen_until - start > limits_[limit].nanoseconds) {
        slow.push_back({limit, past.pid, tid, start, past.seen_until});
      }
    }
  }
  std::ranges::sort(slow, {},
                    [](const Call& call) { return std::tuple(call.end, call.tid, call.limit); });
  return slow;
}

void SlowCalls::forget_open_calls() {
  for (auto& [tid, past] : threads_) past.starts.clear();
}

void SlowCalls::forget_threads(const std::function<bool(int32_t tid)>& has_ended) {
  std::erase_if(threads_, [&](const auto& entry) { return has_ended(entry.first); });
}

}  // namespace branchline::query
