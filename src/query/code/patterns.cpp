#include "query/code/patterns.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "query/code/predictor.h"
#include "query/code/visits.h"

namespace branchline::query::code {
namespace {

using Outcome = Visit::Outcome;

// What an instruction does to the count of a loop.
struct Action {
  enum class Kind : uint8_t {
    kStart,  // the header is the function's first instruction, so a call enters it too
    kEnter,
    kRepeat,
    kLeave,
    kCall,
    kResume,  // after a call
    kLeaveAfterCall,
  };

  uint32_t loop;
  Kind kind;
  Outcome outcome = Outcome::kUnknown;  // that it needs, if any
  const Place* target = nullptr;        // likewise
  const Loop::Call* call = nullptr;     // of kCall and kLeaveAfterCall
  const Instruction* place = nullptr;   // of kResume
};

struct BranchState {
  Predictor::History history;
  const Place* target = nullptr;
};

struct LoopState {
  // One call of the function that is in the loop.
  struct Entry {
    uint64_t trips = 1;  // so far
    const Loop::Call* waits_for = nullptr;
  };

  std::vector<Entry> entries;
  bool is_repeating = false;
};

struct Thread {
  uint64_t serial = 0;  // never 0, and never used again
  std::unordered_map<uint32_t, BranchState> branches;
  std::unordered_map<uint32_t, LoopState> loops;
};

// Spares the search of a thread's table, until another thread runs the same code.
template <typename State>
struct Latest {
  uint64_t serial = 0;
  State* state = nullptr;

  State& of(const Thread& thread, std::unordered_map<uint32_t, State>& states, uint32_t key) {
    if (std::exchange(serial, thread.serial) != thread.serial) state = &states[key];
    return *state;
  }
};

class Follower final : public Visitor {
 public:
  Follower(size_t instructions, std::span<const Loop> loops)
      : by_instruction_(instructions), branches_(instructions), latest_loops_(loops.size()) {
    patterns.branches.resize(branches_.size());
    patterns.trips.resize(loops.size());
    plan_actions(loops);
  }

  void take(size_t stream, const trace::Context& context, std::span<const Visit> visits) override {
    // Each CPU has an idle thread of its own.
    const int64_t key =
        context.thread.tid > 0 ? context.thread.tid : -1 - static_cast<int64_t>(stream);
    Thread* thread = nullptr;
    for (const Visit& visit : visits) {
      if (visit.block != nullptr) {
        if (thread == nullptr) thread = &threads_[key];
        if (thread->serial == 0) thread->serial = ++serials_;
        follow(visit, *thread);
      } else if (visit.kind == Visit::Kind::kGap ||
                 (visit.kind == Visit::Kind::kUnselected && visit.count != 0)) {
        threads_.erase(key);
        thread = nullptr;
      }
    }
  }

  // Any thread may have run in what is missing.
  void interrupt(size_t /*stream*/) override { threads_.clear(); }
  void end_thread(int32_t tid) override { threads_.erase(tid); }

  Patterns patterns;

 private:
  struct Branch {
    Latest<BranchState> latest;
    std::unique_ptr<Predictor> predictor;
  };

  void plan_actions(std::span<const Loop> loops) {
    for (uint32_t number = 0; number < loops.size(); ++number) {
      const Loop& loop = loops[number];
      const auto add = [&](const std::vector<Way>& ways, Action::Kind kind) {
        for (const Way& way : ways) {
          // A call that leaves the loop by returning may also throw.
          if (way.kind == Way::Kind::kThrow || (kind == Action::Kind::kLeave && is_call(*way.from)))
            continue;
          const Outcome outcome = !jumps(*way.from)            ? Outcome::kUnknown
                                  : way.kind == Way::Kind::kOn ? Outcome::kNotTaken
                                                               : Outcome::kTaken;
          by_instruction_[way.from->number].push_back({number, kind, outcome, way.target});
        }
      };
      for (const Loop::Call& call : loop.calls) {
        if (call.exit != nullptr) {
          std::vector<Action>& actions = by_instruction_[call.exit->number];
          actions.insert(actions.begin(),
                         {.loop = number, .kind = Action::Kind::kLeaveAfterCall, .call = &call});
        }
        for (const Instruction* place : {call.next, call.landing_pad}) {
          if (place == nullptr) continue;
          std::vector<Action>& actions = by_instruction_[place->number];
          actions.insert(actions.begin(),
                         {.loop = number, .kind = Action::Kind::kResume, .place = place});
        }
      }
      const symbols::Symbol* symbol = loop.header->place->function->symbol;
      if (symbol != nullptr && symbol->start == loop.header->position()) {
        by_instruction_[loop.header->number].push_back({number, Action::Kind::kStart});
      } else {
        add(loop.entries, Action::Kind::kEnter);
      }
      for (const Loop::Call& call : loop.calls)
        by_instruction_[call.from->number].push_back(
            {.loop = number, .kind = Action::Kind::kCall, .call = &call});
      add(loop.back_edges, Action::Kind::kRepeat);
      add(loop.exits, Action::Kind::kLeave);
    }
  }

  // This pass may meet blocks that the first did not, where it stamps times elsewhere.
  const std::vector<Action>& actions_of(const Block& block) {
    if (block.number >= by_block_.size()) by_block_.resize(block.number + 1);
    std::optional<std::vector<Action>>& actions = by_block_[block.number];
    if (actions) return *actions;
    actions.emplace();
    for (const Instruction* instruction : block.instructions) {
      if (instruction->number >= by_instruction_.size()) continue;
      const std::vector<Action>& own = by_instruction_[instruction->number];
      actions->insert(actions->end(), own.begin(), own.end());
    }
    return *actions;
  }

  void follow(const Visit& visit, Thread& thread) {
    for (const Action& action : actions_of(*visit.block)) {
      if ((action.outcome == Outcome::kUnknown || action.outcome == visit.outcome) &&
          (action.target == nullptr || action.target == visit.target)) {
        act(action, latest_loops_[action.loop].of(thread, thread.loops, action.loop));
      }
    }
    if (visit.outcome != Outcome::kUnknown) follow_branch(visit, thread);
  }

  void act(const Action& action, LoopState& state) {
    // A loop that an exception leaves may never be closed.
    constexpr size_t kMostOpen = 1 << 16;
    std::vector<LoopState::Entry>& entries = state.entries;
    switch (action.kind) {
      case Action::Kind::kStart:
        if (std::exchange(state.is_repeating, false)) return;
        [[fallthrough]];
      case Action::Kind::kEnter:
        if (entries.size() == kMostOpen)
          entries.erase(entries.begin(), entries.begin() + kMostOpen / 2);
        entries.emplace_back();
        return;
      case Action::Kind::kRepeat:
        state.is_repeating = true;
        if (!entries.empty()) ++entries.back().trips;
        return;
      case Action::Kind::kLeaveAfterCall:
        if (entries.empty() || entries.back().waits_for != action.call) return;
        [[fallthrough]];
      case Action::Kind::kLeave:
        state.is_repeating = false;
        if (entries.empty()) return;
        ++patterns.trips[action.loop][entries.back().trips];
        entries.pop_back();
        return;
      case Action::Kind::kCall:
        if (!entries.empty()) entries.back().waits_for = action.call;
        return;
      case Action::Kind::kResume: return resume(action.place, entries);
    }
  }

  // The entries above the one whose call leads here are of deeper frames, which an exception has
  // left. If there is none, a longjmp has led here.
  static void resume(const Instruction* place, std::vector<LoopState::Entry>& entries) {
    constexpr ptrdiff_t kMostUnwound = 4096;
    const auto last = entries.rbegin() + std::min(std::ssize(entries), kMostUnwound);
    const auto own = std::find_if(entries.rbegin(), last, [place](const LoopState::Entry& entry) {
      const Loop::Call* call = entry.waits_for;
      return call == nullptr || call->next == place || call->landing_pad == place;
    });
    if (own != last) entries.erase(own.base(), entries.end());
    if (!entries.empty()) entries.back().waits_for = nullptr;
  }

  void follow_branch(const Visit& visit, Thread& thread) {
    const Instruction& instruction = *visit.block->branch;
    const bool goes_both_ways = instruction.taken != 0 && instruction.not_taken != 0;
    if (!goes_both_ways && instruction.targets.size() < 2) return;
    Branch& branch = branches_[instruction.number];
    BranchState& state = branch.latest.of(thread, thread.branches, instruction.number);
    Patterns::Branch& found = patterns.branches[instruction.number];
    if (visit.target != nullptr) {
      const Place* last = std::exchange(state.target, visit.target);
      found.target_changes += last != nullptr && last != visit.target ? 1 : 0;
    }
    if (!goes_both_ways) return;
    const bool taken = visit.outcome == Outcome::kTaken;
    if (!branch.predictor) branch.predictor = std::make_unique<Predictor>();
    found.changes += state.history.differs_from_last(taken) ? 1 : 0;
    found.misses += branch.predictor->learn(state.history, taken) ? 0 : 1;
  }

  std::vector<std::vector<Action>> by_instruction_;
  std::vector<std::optional<std::vector<Action>>> by_block_;
  std::vector<Branch> branches_;  // by instruction
  std::vector<Latest<LoopState>> latest_loops_;
  std::unordered_map<int64_t, Thread> threads_;
  uint64_t serials_ = 0;
};

}  // namespace

Patterns follow_patterns(Session& session, const Filter& filter, Counts& counts,
                         std::span<const Loop> loops) {
  Follower follower(counts.code().instructions().size(), loops);
  visit_code(session, filter, counts.code(), {.follows_threads = true}, follower);
  return std::move(follower.patterns);
}

}  // namespace branchline::query::code
