// Plays a process's turns again, now that each one's returns are known.
//
// Threads are in order only as far as their clocks agree. So a turn waits while its stack has not
// been suspended yet, and while another thread is about to suspend one that fits as well.

#include <algorithm>
#include <optional>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "query/calls/hindsight.h"

namespace branchline::query::calls {
namespace {

// In nanoseconds: about the step of a trace's clock.
uint64_t skew_of(Clock clock) { return clock == Clock::kNone ? UINT64_MAX / 2 : 1000; }

// A function that was only ever suspended under one caller is under that one.
class Callers {
 public:
  void note(const Chain& chain) {
    for (size_t i = 0; i + 1 < chain.size(); ++i) {
      const auto [entry, is_new] = callers_.try_emplace(chain[i].function, chain[i + 1]);
      if (entry->second != chain[i + 1]) entry->second.reset();
    }
  }
  void doubt(const Function* function) { callers_[function].reset(); }

  void extend(Chain& chain) const {
    for (size_t added = 0; added < callers_.size() && !has_root(chain); ++added) {
      const auto caller = callers_.find(chain.back().function);
      if (caller == callers_.end() || !caller->second) return;
      chain.push_back(*caller->second);
    }
  }

 private:
  std::unordered_map<const Function*, std::optional<Link>> callers_;
};

class Matcher {
 public:
  Matcher(Hindsight& hindsight, Clock clock)
      : chains_(hindsight.chains), turns_(hindsight.turns), skew_(skew_of(clock)) {}

  void add(Token token) {
    std::deque<Token>& queue = queues_[turns_[token].thread];
    if (queue.empty()) heads_.emplace(turns_[token].start, token);
    queue.push_back(token);
  }

  void run() {
    while (!heads_.empty()) play_next();
    look_back();
  }

 private:
  struct Played {
    Token token;
    uint32_t taken_length;  // of the chain that the turn before it left; 0 if it has none to add to
  };

  void play_next();
  bool is_ready(const Turn& turn);
  std::vector<Token> rivals_of(const Turn& turn) const;
  void play(Token token, const std::vector<Token>& rivals);
  Chain resume(Turn& turn, Chain returns, const std::vector<Token>& rivals);
  void suspend(Token token, size_t returns, const Chain& found);
  void look_back();

  Chains& chains_;
  std::deque<Turn>& turns_;
  uint64_t skew_;
  std::map<uint32_t, std::deque<Token>> queues_;  // by thread
  std::set<std::pair<uint64_t, Token>> heads_;    // of those, by time
  Suspended suspended_;
  std::vector<Token> lost_;
  std::unordered_map<Token, Chain> waiting_;
  std::unordered_map<Token, size_t> doubted_;  // turns to come, and how much of their chains holds
  Callers callers_;
  std::vector<Played> played_;
  bool saw_all_ = true;
};

// The turns of other threads that may leave the stack for this one, though they seem to end later.
std::vector<Token> Matcher::rivals_of(const Turn& turn) const {
  constexpr size_t kHorizon = 256;
  std::vector<Token> rivals;
  if (turn.kind != Turn::Kind::kResumed || turn.before != kNoToken) return rivals;
  for (const auto& [start, head] : heads_) {
    if (start > turn.start + skew_) break;
    if (turns_[head].thread == turn.thread) continue;
    for (const Token token : queues_.at(turns_[head].thread) | std::views::take(kHorizon)) {
      const Turn& other = turns_[token];
      if (other.end > turn.start + skew_) break;
      if (other.left == Chains::kEmpty) continue;
      if (other.stays_with_thread) break;
      if (chains_.agree(other.left, turn.found)) rivals.push_back(token);
    }
  }
  return rivals;
}

bool Matcher::is_ready(const Turn& turn) {
  if (turn.kind != Turn::Kind::kResumed || turn.before != kNoToken) return true;
  Chain returns = chains_[turn.found];
  suspended_.shared().allow_for_restart(returns);
  return suspended_.has(turn.thread, returns) || (turn.after_loss && rivals_of(turn).empty());
}

void Matcher::play_next() {
  if (heads_.size() == 1) return play(heads_.begin()->second, {});
  const auto can_go_on = [this](Token rival) {
    return is_ready(turns_[queues_[turns_[rival].thread].front()]);
  };
  std::optional<std::pair<uint64_t, Token>> earliest;
  for (const auto& [start, token] : heads_) {
    if (earliest && start > earliest->first + skew_) break;
    if (!is_ready(turns_[token])) continue;
    // A rival whose thread has to wait for this one comes after it.
    if (std::ranges::none_of(rivals_of(turns_[token]), can_go_on)) return play(token, {});
    if (!earliest) earliest.emplace(start, token);
  }
  if (!earliest) return play(heads_.begin()->second, {});
  play(earliest->second, rivals_of(turns_[earliest->second]));
}

void Matcher::play(Token token, const std::vector<Token>& rivals) {
  Turn& turn = turns_[token];
  heads_.erase({turn.start, token});
  std::deque<Token>& queue = queues_[turn.thread];
  queue.pop_front();
  if (!queue.empty()) heads_.emplace(turns_[queue.front()].start, queue.front());

  played_.push_back({token, 0});
  saw_all_ = saw_all_ && !turn.after_loss;
  Chain found = chains_[turn.found];
  const size_t returns = found.size();
  if (turn.kind == Turn::Kind::kResumed) found = resume(turn, std::move(found), rivals);
  turn.found = chains_.add(found);
  if (turn.left != Chains::kEmpty) suspend(token, returns, found);
  for (const Token lost : lost_) {
    turns_[lost].fate = Turn::Fate::kConfused;
    waiting_.erase(lost);
  }
  lost_.clear();
}

Chain Matcher::resume(Turn& turn, Chain returns, const std::vector<Token>& rivals) {
  if (const Token told = std::exchange(turn.before, kNoToken); told != kNoToken) {
    const auto stack = waiting_.extract(told);
    if (stack.empty()) return returns;
    suspended_.remove(turns_[told].thread, stack.mapped(), told);
    turn.before = told;
    turns_[told].fate = Turn::Fate::kResumed;
    return returns;
  }
  suspended_.shared().allow_for_restart(returns);
  Pool& pool = suspended_.pool_for(turn.thread, returns, lost_);
  const bool may_be_unseen = turn.after_loss && !is_main_stack(returns);
  Pool::Match match = pool.take(returns, lost_, may_be_unseen || !rivals.empty());
  if (match.kind == Pool::Match::Kind::kNone) saw_all_ = false;
  for (const Token rival : rivals) {
    size_t& length = doubted_.try_emplace(rival, returns.size()).first->second;
    length = std::min(length, returns.size());
  }
  if (match.token != kNoToken) {
    turn.before = match.token;
    turns_[match.token].fate = Turn::Fate::kResumed;
    const size_t length = waiting_.extract(match.token).mapped().size();
    if (!turns_[match.token].lost_bottom) played_.back().taken_length = length;
  }
  return std::move(match.chain);
}

void Matcher::suspend(Token token, size_t returns, const Chain& found) {
  const Turn& turn = turns_[token];
  Chain chain = chains_[turn.left];
  if (!turn.lost_bottom && !has_root(chain)) {
    chain.insert(chain.end(), found.begin() + returns, found.end());
  }
  callers_.note(chain);
  // The callers of a frame that an earlier turn left were noted then.
  const bool is_noted = turn.kind == Turn::Kind::kResumed && !turn.lost_bottom &&
                        chain.back().function == found.back().function;
  if (!has_root(chain) && !is_noted) callers_.doubt(chain.back().function);

  Pool& pool = turn.stays_with_thread ? suspended_.own(turn.thread) : suspended_.shared();
  if (const auto doubt = doubted_.extract(token)) {
    chain.resize(std::min(chain.size(), doubt.mapped()));
    pool.add(chain, kNoToken, lost_);
    lost_.push_back(token);
    return;
  }
  pool.add(chain, token, lost_);
  waiting_.emplace(token, std::move(chain));
}

// What a later turn returned to was there in the turns before it, too.
void Matcher::look_back() {
  for (const auto& [token, taken_length] : std::views::reverse(played_)) {
    Turn& turn = turns_[token];
    Chain chain = chains_[turn.found];
    if (turn.kind == Turn::Kind::kResumed && saw_all_ && !has_root(chain)) {
      callers_.extend(chain);
      turn.found = chains_.add(chain);
    }
    if (taken_length == 0 || taken_length >= chain.size()) continue;
    Chains::Id& earlier = turns_[turn.before].found;
    earlier = chains_.extend(earlier, std::span(chain).subspan(taken_length));
  }
}

}  // namespace

void match_turns(Hindsight& hindsight, Clock clock) {
  std::map<uint32_t, std::vector<Token>> by_process;
  for (Token token = 0; token < hindsight.turns.size(); ++token) {
    by_process[hindsight.turns[token].process].push_back(token);
  }
  for (const auto& [process, tokens] : by_process) {
    Matcher matcher(hindsight, clock);
    for (const Token token : tokens) matcher.add(token);
    matcher.run();
  }
}

}  // namespace branchline::query::calls
