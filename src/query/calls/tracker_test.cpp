// Random programs that mostly call and return, but also do whatever else a transfer can. However
// the tracker is given their transfers, each stack must get the same time, instructions and calls.

#include "query/calls/tracker.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "query/calls/function_numbers.h"
#include "query/calls/subtrees.h"

namespace branchline::query::calls {
namespace {

using Kind = Transfer::Kind;
using Totals = std::map<std::string, std::array<uint64_t, 3>>;

class Tally final : public Observer {
 public:
  void enter(const Thread& thread, const Function& function, Edge edge) override {
    std::vector<std::string>& stack = charge(thread);
    stack.push_back(stack.back() + ';' + function.name);
    totals[stack.back()][2] += edge != Edge::kCut ? 1 : 0;
  }
  void leave(const Thread& thread, Edge /*edge*/) override { charge(thread).pop_back(); }
  void stop(const Thread& thread) override { totals["stops at"][0] += thread.address; }
  bool take_sums(const Thread& thread, const CallSums& sums) override {
    std::vector<std::string> names{charge(thread).back()};
    for (const CallSums::Node& node : sums.nodes) {
      if (node.function != nullptr) names.push_back(names[node.parent] + ';' + node.function->name);
      auto& [time, instructions, calls] = totals[names.back()];
      time += node.time;
      instructions += node.instructions;
      calls += node.calls;
    }
    threads_[thread.index].now += sums.time;
    threads_[thread.index].instructions += sums.instructions;
    ++sums_taken;
    return true;
  }

  Totals totals;
  size_t sums_taken = 0;

 private:
  struct Seen {
    std::vector<std::string> stack{""};
    uint64_t now = 0;
    uint64_t instructions = 0;
  };

  std::vector<std::string>& charge(const Thread& thread) {
    Seen& seen = threads_[thread.index];
    totals[seen.stack.back()][0] += thread.now - std::exchange(seen.now, thread.now);
    totals[seen.stack.back()][1] +=
        thread.instructions - std::exchange(seen.instructions, thread.instructions);
    return seen.stack;
  }

  std::map<uint32_t, Seen> threads_;
};

class Program {
 public:
  Program(Functions& functions, unsigned seed) : random_(seed) {
    for (const char* name : {"a", "b", "c", "d", "e", "v", "w", "x", "y", "z"}) {
      plain_.push_back(&functions.named(name, Role::kPlain));
    }
    stub_ = &functions.named("[plt]", Role::kStub);
    special_ = {&functions.named("setjmp", Role::kSetsJump),
                &functions.named("swapcontext", Role::kSwitchesStack)};
  }

  // Two threads take turns. The list has all of one, and then all of the other.
  Transfers window() {
    constexpr size_t kTurns = 3;
    Transfers out;
    out.parts.resize(2 * kTurns);
    for (const int32_t tid : {0, 1}) {
      thread_ = tid;
      for (size_t turn = 0; turn < kTurns; ++turn) {
        const auto first = static_cast<uint32_t>(out.list.size());
        out.list.push_back({.link = out.notices.size(), .kind = Kind::kNotice});
        out.notices.push_back({.kind = Notice::Kind::kRun,
                               .selected = true,
                               .context = {{.pid = tid + 1, .tid = tid + 1}},
                               .stream = static_cast<size_t>(tid),
                               .goes_on = turn != 0});
        for (size_t left = random_() % 60; left != 0; --left) step(stacks_[tid], out.list);
        add(out.list, Kind::kProgress, nullptr, address());
        out.parts[2 * turn + tid] = {first, static_cast<uint32_t>(out.list.size())};
      }
    }
    return out;
  }

 private:
  struct Call {
    const Function* function;
    uint64_t return_address;
  };

  uint64_t address() { return 0x1000 + random_() % 40; }
  // Each thread has its own. Else one could learn that a function switches stacks while the other
  // is calling it plainly, and there the order of the threads matters.
  const Function* any() { return plain_[random_() % 5 + 5 * thread_]; }

  void add(std::vector<Transfer>& list, Kind kind, const Function* function, uint64_t to,
           uint64_t link = 0) {
    now_ += random_() % 3;
    const bool at_entry = to == 0;
    list.push_back({now_ - (random_() % 50 == 0 ? 20 : 0),
                    at_entry ? 0x500 : to,
                    link,
                    {function},
                    static_cast<uint32_t>(random_() % 9),
                    kind,
                    at_entry,
                    kind == Kind::kEnd ? static_cast<Away>(random_() % 4) : Away::kNo});
    if (kind == Kind::kEnd) list.back().call = {};
  }

  void step(std::vector<Call>& stack, std::vector<Transfer>& list) {
    const uint64_t link = address();
    const unsigned choice = random_() % 100;
    if (stack.size() > 1 && (choice < 42 || stack.size() > 6)) {
      add(list, Kind::kReturn, stack.end()[-2].function, stack.back().return_address);
      stack.pop_back();
    } else if (choice < 72 || stack.empty()) {
      add(list, Kind::kCall, stack.emplace_back(Call{any(), link}).function, 0, link);
    } else if (choice < 80) {
      add(list, Kind::kCall, stub_, address(), link);
      add(list, Kind::kIndirectJump, stack.emplace_back(Call{any(), link}).function, 0);
    } else if (choice < 86) {
      add(list, choice < 83 ? Kind::kJump : Kind::kIndirectJump, stack.back().function = any(), 0);
    } else if (choice < 90) {
      add(list, Kind::kEnd, nullptr, address(), link);
      add(list, Kind::kBegin, stack.back().function, link);
    } else if (choice < 94) {
      add(list, Kind::kKernelEntry, any(), 0, link);
      if (choice < 92) add(list, Kind::kCall, any(), 0, address());
      add(list, Kind::kKernelExit, stack.back().function, link);
    } else {
      const Function* function = choice < 99          ? any()
                                 : random_() % 2 == 0 ? stub_
                                                      : special_[random_() % 2];
      const auto kind = static_cast<Kind>(random_() % static_cast<unsigned>(Kind::kOrigin));
      add(list, kind, function, random_() % 2 * address(), random_() % 2 * link);
    }
  }

  std::mt19937 random_;
  std::vector<const Function*> plain_;
  const Function* stub_;
  std::array<const Function*, 2> special_;
  std::array<std::vector<Call>, 2> stacks_;
  size_t thread_ = 0;
  uint64_t now_ = 100;
};

class TrackerTest : public testing::TestWithParam<Clock> {
 protected:
  static constexpr unsigned kSeeds = 100;
  static constexpr int kWindows = 4;

  Warnings warnings_;
  symbols::ImageStore images_{{}, warnings_};
  Rules rules_;
  const Pass pass_{GetParam(), &rules_};
};

TEST_P(TrackerTest, SubtreesAddUpToTheirCalls) {
  size_t sums_taken = 0;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Functions functions(images_, UINT64_MAX);
    Program program(functions, seed);
    SubtreeFinder finder(functions, GetParam() == Clock::kNone);
    Tally singly;
    Tally summed;
    Tracker one(functions, singly, pass_);
    Tracker other(functions, summed, pass_);
    for (int left = kWindows; left != 0; --left) {
      Transfers transfers = program.window();
      one.add(transfers);
      finder.find(transfers);
      other.add(transfers);
    }
    one.finish();
    other.finish();
    ASSERT_EQ(summed.totals, singly.totals) << "seed " << seed;
    sums_taken += summed.sums_taken;
  }
  EXPECT_GT(sums_taken, 10 * kSeeds);
}

TEST_P(TrackerTest, OneThatIsRestoredGoesOnAlike) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Functions functions(images_, UINT64_MAX);
    Program program(functions, seed);
    const history::History history;
    index::Index index;
    FunctionNumbers numbers(index.functions, history, functions);
    Tally whole;
    Tracker one(functions, whole, pass_);
    for (int left = kWindows; left != 0; --left) {
      Transfers transfers = program.window();
      one.add(transfers);
      one.save(index.checkpoints.emplace_back(), numbers);
    }
    Tally resumed = whole;
    Tracker other(functions, resumed, pass_);
    other.restore(index.checkpoints, numbers, true);
    Transfers transfers = program.window();
    for (Tracker* tracker : {&one, &other}) {
      tracker->add(transfers);
      tracker->finish();
    }
    ASSERT_EQ(resumed.totals, whole.totals) << "seed " << seed;
  }
}

TEST_P(TrackerTest, AnInterruptInAStubKeepsTheCall) {
  Functions functions(images_, UINT64_MAX);
  const auto named = [&](const char* name) { return &functions.named(name, Role::kPlain); };
  const Function* stub = &functions.named("[plt]", Role::kStub);
  Transfers transfers{.list = {{.kind = Kind::kNotice},
                               {1, 0x10, 0, {named("main")}, 0, Kind::kBegin, true},
                               {2, 0x20, 0x15, {stub}, 1, Kind::kCall},
                               {3, 0x90, 0x20, {named("timer")}, 0, Kind::kKernelEntry, true},
                               {4, 0x20, 0, {stub}, 1, Kind::kKernelExit},
                               {5, 0x30, 0, {named("puts")}, 1, Kind::kIndirectJump, true}},
                      .parts = {{0, 6}},
                      .notices = {{.kind = Notice::Kind::kRun, .selected = true}}};
  Tally tally;
  Tracker(functions, tally, pass_).add(transfers);
  EXPECT_TRUE(tally.totals.contains(";main;puts"));
}

INSTANTIATE_TEST_SUITE_P(, TrackerTest, testing::Values(Clock::kReal, Clock::kNone));

}  // namespace
}  // namespace branchline::query::calls
