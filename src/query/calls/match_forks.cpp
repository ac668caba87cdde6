// Without times, a child's trace may come before its parent's. A parent's forks and the records of
// its children are each in order, though, so they pair up by number.

#include <algorithm>
#include <optional>

#include "query/calls/hindsight.h"

namespace branchline::query::calls {
namespace {

Chain stack_at(const Hindsight& hindsight, const Fork& fork) {
  Chain chain = hindsight.chains[fork.frames];
  if (fork.turn == kNoToken || has_root(chain)) return chain;
  const Chain found = hindsight.chains[hindsight.turns[fork.turn].found];
  chain.insert(chain.end(), found.begin() + std::min<size_t>(fork.found, found.size()),
               found.end());
  return chain;
}

// A fork has failed, or a child's trace is missing.
Chain shared_by(const std::set<Chain>& stacks, const Chain& returns) {
  std::optional<Chain> shared;
  for (const Chain& stack : stacks) {
    if (!agree(stack, returns)) continue;
    if (!shared) shared = stack;
    shared->resize(common_length(*shared, stack));
  }
  return shared.value_or(returns);
}

void pair_up(Hindsight& hindsight, const std::vector<const Fork*>& forks,
             const std::vector<Turn*>& children) {
  std::set<Chain> distinct;
  for (const Fork* fork : forks) distinct.insert(stack_at(hindsight, *fork));
  for (size_t i = 0; i < children.size(); ++i) {
    const Chain returns = hindsight.chains[children[i]->found];
    Chain chain = forks.size() == children.size() ? stack_at(hindsight, *forks[i]) : Chain();
    if (chain.empty() || !agree(chain, returns)) chain = shared_by(distinct, returns);
    if (chain.size() <= returns.size()) continue;
    children[i]->found = hindsight.chains.add(chain);
    hindsight.tells_more = true;
  }
}

void match_children(Hindsight& hindsight, const ThreadKey& parent,
                    std::set<const Function*>& not_noted) {
  std::map<uint64_t, std::vector<const Fork*>> forks;  // by where the system call returns to
  for (const Fork& fork : hindsight.forks[parent]) {
    forks[hindsight.chains[fork.frames][0].address].push_back(&fork);
  }
  std::map<uint64_t, std::vector<Turn*>> children;
  for (const ThreadKey& child : hindsight.children[parent]) {
    const std::vector<Token>& turns = hindsight.turns_of[child];
    if (turns.empty()) continue;
    Turn& first = hindsight.turns[turns[0]];
    const Chain returns = hindsight.chains[first.found];
    if (forks.contains(returns[0].address)) {
      children[returns[0].address].push_back(&first);
    } else if (returns.size() > 1) {  // one that was given a stack of its own never returns
      not_noted.insert(returns[0].function);
    }
  }
  for (const auto& [address, turns] : children) pair_up(hindsight, forks[address], turns);
}

}  // namespace

std::set<const Function*> match_forks(Hindsight& hindsight) {
  std::set<ThreadKey> ancestors;
  for (const auto& [parent, children] : hindsight.children) ancestors.insert(parent);
  for (const auto& [parent, children] : hindsight.children) {
    for (const ThreadKey& child : children) ancestors.erase(child);
  }
  std::set<const Function*> not_noted;
  std::set<ThreadKey> done;
  for (std::vector<ThreadKey> parents(ancestors.begin(), ancestors.end()); !parents.empty();) {
    const ThreadKey parent = parents.back();
    parents.pop_back();
    if (!done.insert(parent).second) continue;
    match_children(hindsight, parent, not_noted);
    const std::vector<ThreadKey>& children = hindsight.children[parent];
    parents.insert(parents.end(), children.begin(), children.end());
  }
  return not_noted;
}

}  // namespace branchline::query::calls
