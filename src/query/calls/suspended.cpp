#include "query/calls/suspended.h"

#include <algorithm>
#include <utility>

namespace branchline::query::calls {
namespace {

void lose(Token token, std::vector<Token>& lost) {
  if (token != kNoToken) lost.push_back(token);
}

}  // namespace

bool Pool::Order::operator()(std::span<const Link> a, std::span<const Link> b) const {
  return std::ranges::lexicographical_compare(a, b);
}

bool Pool::Order::operator()(Prefix a, const Chain& b) const {
  return (*this)(a.links, std::span(b).first(std::min(a.links.size(), b.size())));
}

void Pool::add(const Chain& chain, Token token, std::vector<Token>& lost) {
  insert(chain, {1, token}, lost);
}

void Pool::absorb(Pool& other, std::vector<Token>& lost) {
  for (const auto& [chain, group] : other.groups_) insert(chain, group, lost);
  other = {};
}

void Pool::insert(const Chain& chain, Group group, std::vector<Token>& lost) {
  const auto [entry, is_new] = groups_.try_emplace(chain, group);
  if (is_new) {
    if (!has_root(chain)) ++rootless_[chain.size()];
    return;
  }
  lose(group.token, lost);
  lose(entry->second.token, lost);
  entry->second = {entry->second.count + group.count, kNoToken};
}

Pool::Groups::const_iterator Pool::erase(Groups::const_iterator group) {
  const Chain& chain = group->first;
  if (!has_root(chain) && --rootless_[chain.size()] == 0) rootless_.erase(chain.size());
  return groups_.erase(group);
}

bool Pool::remove(const Chain& chain, Token token) {
  const auto group = groups_.find(chain);
  if (group == groups_.end() || group->second.token != token) return false;
  erase(group);
  return true;
}

std::vector<Pool::Groups::const_iterator> Pool::shorter_than(const Chain& returns) const {
  std::vector<Groups::const_iterator> found;
  for (const auto& [length, count] : rootless_) {
    if (length >= returns.size()) break;
    const auto group = groups_.find(std::span(returns).first(length));
    if (group != groups_.end()) found.push_back(group);
  }
  return found;
}

bool Pool::has(const Chain& returns) const {
  return groups_.lower_bound(returns) != groups_.upper_bound(Prefix{returns}) ||
         !shorter_than(returns).empty();
}

Pool::Match Pool::find(const Chain& returns) const {
  using Kind = Match::Kind;
  const auto first = groups_.lower_bound(returns);
  const auto end = groups_.upper_bound(Prefix{returns});
  if (const auto shorter = shorter_than(returns); !shorter.empty()) {
    if (shorter.size() > 1 || first != end) return {Kind::kSeveral, returns};
    return {Kind::kOne, returns, shorter[0]->second.token};
  }
  if (first == end) return {Kind::kNone, returns};
  const auto last = std::prev(end);
  if (first == last) return {Kind::kOne, first->first, first->second.token};
  const auto shared = first->first.begin();
  return {Kind::kSeveral, {shared, shared + common_length(first->first, last->first)}};
}

Pool::Match Pool::take(const Chain& returns, std::vector<Token>& lost, bool in_doubt) {
  Match match = find(returns);
  if (match.kind == Match::Kind::kNone) return match;
  if (in_doubt) match = {Match::Kind::kSeveral, returns};
  const auto shorter = shorter_than(returns);
  const Chain shared = shorter.empty() ? match.chain : shorter[0]->first;
  uint64_t count = 0;
  const auto merge = [&](Groups::const_iterator group) {
    count += group->second.count;
    if (group->second.token != match.token) lose(group->second.token, lost);
    return erase(group);
  };
  const auto end = groups_.upper_bound(Prefix{returns});
  for (auto group = std::as_const(groups_).lower_bound(returns); group != end;)
    group = merge(group);
  std::ranges::for_each(shorter, merge);
  if (count > 1) insert(shared, {count - 1, kNoToken}, lost);
  return match;
}

void Pool::allow_for_restart(Chain& returns) const {
  constexpr uint64_t kInstruction = 4;
  constexpr uint64_t kLongestRestart = 3 * kInstruction;
  const auto preempts = std::ranges::find_if(returns, [](const Link& link) {
    return link.function != nullptr && link.function->role == Role::kPreempts;
  });
  const size_t at = preempts - returns.begin() + 1;
  if (at >= returns.size() || returns[at].address % kInstruction != 0) return;
  Chain moved = returns;
  for (uint64_t distance = 0; distance <= kLongestRestart; distance += kInstruction) {
    moved[at].address = returns[at].address + distance;
    if (!has(moved)) continue;
    returns = std::move(moved);
    return;
  }
}

Pool& Suspended::pool_for(uint32_t thread, const Chain& returns, std::vector<Token>& lost) {
  Pool& own = own_[thread];
  if (!own.has(returns)) return shared_;
  if (!shared_.has(returns)) return own;
  shared_.absorb(own, lost);
  return shared_;
}

bool Suspended::has(uint32_t thread, const Chain& returns) const {
  const auto own = own_.find(thread);
  return (own != own_.end() && own->second.has(returns)) || shared_.has(returns);
}

bool Suspended::has_in_other_thread(uint32_t thread, const Chain& returns) const {
  return std::ranges::any_of(
      own_, [&](const auto& entry) { return entry.first != thread && entry.second.has(returns); });
}

bool Suspended::remove(uint32_t thread, const Chain& chain, Token token) {
  return own_[thread].remove(chain, token) || shared_.remove(chain, token);
}

void Suspended::share_all(std::vector<Token>& lost) {
  for (auto& [thread, pool] : own_) shared_.absorb(pool, lost);
}

}  // namespace branchline::query::calls
