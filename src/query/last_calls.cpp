#include "query/last_calls.h"

#include <algorithm>

#include "query/calls/clock.h"

namespace branchline::query {

using namespace calls;

LastCalls::Past& LastCalls::past_of(const Thread& thread) {
  if (thread.index >= pasts_.size()) pasts_.resize(thread.index + 1);
  return pasts_[thread.index];
}

void LastCalls::add(Past& past, const Item& item) const {
  if (past.ring.size() < most_) past.ring.emplace_back();
  past.ring[past.next] = item;
  if (++past.next == most_) past.next = 0;
}

void LastCalls::enter(const Thread& thread, const Function& function, Edge edge) {
  const bool is_call = function.is_code() && (edge == Edge::kCall || edge == Edge::kTailCall);
  if (function.role == Function::Role::kGap || (is_call && !lines_)) {
    add(past_of(thread), {thread.now, &function, nullptr, thread.depth});
  }
}

void LastCalls::leave(const Thread& thread, Edge edge) { passes_.leave(thread, edge); }

void LastCalls::enter_inlined(const Thread& thread, const Inlined& copy, Edge edge) {
  if (!lines_ && passes_.enter(thread, copy, edge)) enter(thread, *copy.function, edge);
}

void LastCalls::leave_inlined(const Thread& thread, const Inlined& copy, Edge /*edge*/) {
  passes_.leave(thread, copy);
}

void LastCalls::line(const Thread& thread, const Origin& origin) {
  passes_.line(thread, origin);
  Past& past = past_of(thread);
  if (origin.line == 0 ||
      (past.line != nullptr && past.line->line == origin.line && past.line->file == origin.file)) {
    return;
  }
  past.line = &origin;
  const Frame& top = thread.stack.frames.back();
  add(past, {thread.now, top.inlined != nullptr ? top.inlined->function : top.function, &origin,
             thread.depth});
}

void LastCalls::stop(const Thread& thread) { past_of(thread).end = thread; }

LastCalls::Account LastCalls::account(Session& session, Functions& functions, bool inlined) const {
  Account account{lines_};
  std::vector<const Thread*> threads;
  for (const Past& past : pasts_) {
    if (!past.end.stack.frames.empty()) threads.push_back(&past.end);
  }
  if (clock_of(session.source()) != Clock::kNone)
    std::ranges::stable_sort(threads, {}, &Thread::now);
  account.crashes = find_crashes(session, functions, threads);

  const auto crash_of = [&](const Thread* thread) {
    return std::ranges::find(account.crashes, thread, &Crash::thread);
  };
  std::ranges::stable_sort(threads, {}, crash_of);
  for (const Thread* thread : threads) {
    const Past& past = pasts_[thread->index];
    const auto crash = crash_of(thread);
    const uint64_t address = crash != account.crashes.end() ? crash->address : thread->address;
    Ending& ending = account.endings.emplace_back(
        Ending{thread, past.ring, address, final_stack(*thread, address, functions, inlined)});
    std::ranges::rotate(ending.items, ending.items.begin() + past.next);
  }
  return account;
}

}  // namespace branchline::query
