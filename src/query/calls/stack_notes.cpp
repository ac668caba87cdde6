// The stacks that a part of a recording takes along, since it lacks the trace that built them.

#include <algorithm>
#include <ranges>
#include <utility>

#include "query/calls/tracker.h"

namespace branchline::query::calls {
namespace {

using perfdata::StackNote;

// The numbers of these are stored.
static_assert(static_cast<int>(Frame::Kind::kKernelEntry) == 2 &&
              static_cast<int>(Frame::Kind::kHandlerExit) == 4 &&
              static_cast<int>(Thunk::kReturns) == 3 && static_cast<int>(Away::kStopped) == 3 &&
              static_cast<int>(Stack::Base::kTransient) == 2);

template <typename Enum>
Enum at_most(uint8_t number, Enum last) {
  return number <= static_cast<uint8_t>(last) ? static_cast<Enum>(number) : Enum{};
}

// A frame has come as far as `address`, which may also be just past its function, or in a stub.
uint64_t address_within(const Frame& frame, uint64_t address, const history::Memory& memory,
                        Functions& functions) {
  for (const uint64_t tried : {address, address - 1, frame.stub_return - 1}) {
    if (functions.extent_at(memory, tried).function == frame.function) return tried;
  }
  // After a tail call through a stub, only its image tells where it is.
  const std::optional<uint64_t>& position = frame.function->position;
  const history::Mapping mapping = memory.find_user(address);
  if (!position || mapping.file == nullptr) return 0;
  const uint64_t start = mapping.start + *position - mapping.file_offset;
  return functions.extent_at(memory, start).function == frame.function ? start : 0;
}

std::vector<StackNote::Frame> frames_to_store(const Stack& stack, uint64_t address,
                                              const history::Memory& memory, Functions& functions) {
  std::vector<StackNote::Frame> stored;
  for (size_t place = stack.veil.place_of(stack.frames.size());
       place-- != 0 && stored.size() < StackNote::kMostFrames;) {
    const Frame& frame = stack.frames[stack.veil.index_at(place)];
    stored.push_back({.return_address = frame.return_address});
    if (!stack.veil.starts_at(place)) {
      stored.back() = {address_within(frame, address, memory, functions),
                       frame.return_address,
                       frame.jump_target,
                       frame.stub_return,
                       static_cast<uint8_t>(frame.kind),
                       static_cast<uint8_t>(frame.thunk),
                       static_cast<uint8_t>(frame.stub_is_inline),
                       static_cast<uint8_t>(frame.has_more_jump_targets)};
    }
    address = frame.return_address;
  }
  std::ranges::reverse(stored);
  return stored;
}

}  // namespace

std::vector<StackNote> Tracker::stack_notes(const history::History& history,
                                            history::Moment moment) {
  std::vector<StackNote> notes;
  for (const Tracked& thread : threads_) {
    if (thread.exited) continue;
    // A child that has yet to run will come out of its parent's system call.
    const bool is_new = thread.stack.frames.empty() && !thread.starts_with.empty();
    const Stack inherited = is_new ? stack_of(thread.starts_with) : Stack();
    const Stack& stack = is_new ? inherited : thread.stack;
    const uint64_t resumes_at = is_new ? thread.starts_with[0].address : thread.resumes_at;
    const history::Memory memory = history.thread(thread.who.pid, thread.who.tid, moment).memory;
    const uint64_t address = resumes_at != 0 ? resumes_at : thread.address;
    StackNote note{
        thread.who.pid, thread.who.tid, {}, frames_to_store(stack, address, memory, functions_)};
    const bool is_whole = note.frames.size() == stack.veil.place_of(stack.frames.size());
    const Function* const wait = thread.wait.function;
    note.state = {.resumes_at = resumes_at,
                  .system_call = thread.absence.call.number,
                  .machine = thread.absence.call.machine,
                  .away = static_cast<uint8_t>(thread.absence.away),
                  .wait = wait == nullptr         ? StackNote::Wait::kNone
                          : is_disturbance(*wait) ? StackNote::Wait::kPreempted
                                                  : StackNote::Wait::kBlocked,
                  .cpu = wait != nullptr ? thread.wait.cpu : thread.absence.cpu,
                  .stream = thread.stream != SIZE_MAX ? static_cast<int32_t>(thread.stream) : -1,
                  .base = static_cast<uint8_t>(is_whole ? stack.base : Stack::Base::kUnknown),
                  .follows_gap = static_cast<uint8_t>(stack.follows_gap || thread.lost_stack),
                  .callers_unknown = static_cast<uint8_t>(stack.callers_unknown || !is_whole),
                  .is_threads_own = static_cast<uint8_t>(stack.is_threads_own)};
    notes.push_back(std::move(note));
  }
  return notes;
}

Chain Tracker::chain_in(const StackNote& note, const history::Memory& memory) {
  Chain chain;
  for (size_t at = note.frames.size(); at-- != 0;) {
    const uint64_t address = note.frames[at].address;
    const uint64_t goes_on = chain.empty() ? address : note.frames[at + 1].return_address;
    chain.push_back(address == 0 ? Link{kUnknownFrames, &unknown_}
                                 : Link{goes_on, functions_.extent_at(memory, address).function});
  }
  if (at_most(note.state.base, Stack::Base::kTransient) != Stack::Base::kUnknown)
    chain.push_back(kRoot);
  return chain;
}

// The trace before the window has shown only the top of the stack. A child that was forked there
// needs the rest.
void Tracker::complete_turn(Tracked& thread, const Chain& whole) {
  const std::vector<Frame>& seen = thread.stack.frames;
  Course& course = thread.course;
  if (course.turn == kNoToken || course.kind != Turn::Kind::kFirstSight || course.lost_bottom ||
      course.chain.empty() || has_root(course.chain) || seen.size() > depth_of(whole)) {
    return;
  }
  const auto top = std::span(whole).first(seen.size());
  if (std::ranges::equal(seen | std::views::reverse, top, {}, &Frame::function, &Link::function))
    course.chain.insert(course.chain.end(), whole.begin() + std::ssize(top), whole.end());
}

void Tracker::set_stack(Tracked& thread, const StackNote& note, Chain chain) {
  const Stack::Base base = at_most(note.state.base, Stack::Base::kTransient);
  // Returns in the window may have revealed more callers.
  const Token known = known_turn(false);
  if (known != kNoToken) {
    Chain found = pass_.known->chains[pass_.known->turns[known].found];
    if (common_length(found, chain) == chain.size()) chain = std::move(found);
  }

  Stack& stack = thread.stack = stack_of(chain);
  Frame* frame = &stack.frames[stack.frames.size() - note.frames.size()];
  for (const StackNote::Frame& stored : note.frames) {
    if (stored.return_address != 0) frame->return_address = stored.return_address;
    frame->jump_target = stored.jump_target;
    frame->stub_return = stored.stub_return;
    frame->kind = at_most(stored.kind, Frame::Kind::kHandlerExit);
    frame->thunk = at_most(stored.thunk, Thunk::kReturns);
    frame->stub_is_inline = stored.stub_is_inline != 0;
    frame->has_more_jump_targets = stored.has_more_jump_targets != 0;
    ++frame;
  }
  // The thread may not run in the window, and then no instruction tells.
  if (pass_.inlined && note.state.away == static_cast<uint8_t>(Away::kSystemCall)) {
    stack.frames.back().inlined =
        functions_.origin_at(thread.who.memory, note.state.resumes_at - 1, true, false).inlined;
  }
  if (base != Stack::Base::kUnknown) stack.base = base;
  stack.follows_gap = std::exchange(thread.lost_stack, false);
  stack.callers_unknown = note.state.callers_unknown != 0;
  stack.is_threads_own = note.state.is_threads_own != 0;
  thread.address = note.frames.back().address;
  begin_turn(Turn::Kind::kFirstSight, std::move(chain), known);
}

void Tracker::take_stack_note(Tracked& thread, const Notice& notice, uint64_t time) {
  const StackNote& note = *notice.stack;
  const StackNote::State& state = note.state;
  Chain chain = chain_in(note, notice.context.thread.memory);
  if (pass_.noted != nullptr) complete_turn(thread, chain);
  const bool has_seen_call = thread.resumes_at == state.resumes_at;
  // The trace before the window begins at another time on each CPU, so it may have misled.
  drop_stack(thread, Edge::kCut);
  thread.who = notice.context.thread;
  thread.now = thread.in_kernel_since = std::max(thread.now, time);
  thread.lost_stack = state.follows_gap != 0;
  if (const auto stream = streams_.find(state.stream); stream != streams_.end()) {
    if (thread.stream != SIZE_MAX) streams_[thread.stream].threads.erase(thread.index);
    stream->second.threads.insert(thread.index);
    thread.stream = stream->first;
  }
  if (note.frames.empty()) return;
  if (state.stream == -1 && state.away == 0 && state.resumes_at != 0) {
    thread.starts_with = std::move(chain);  // a child that has yet to run
    return;
  }

  Tracked* const running = std::exchange(running_, &thread);
  set_stack(thread, note, std::move(chain));
  if (!has_seen_call && state.away == static_cast<uint8_t>(Away::kSystemCall) &&
      frames().back().function->role == Role::kForks)
    note_fork(state.resumes_at);
  running_ = running;
  show(thread, Edge::kCut);
  thread.resumes_at = state.resumes_at;
  thread.absence = {.away = at_most(state.away, Away::kStopped),
                    .call = {state.machine, state.system_call},
                    .start = thread.now,
                    .resumes_at = state.resumes_at,
                    .moment = notice.moment,
                    .cpu = state.cpu};
  if (state.wait == StackNote::Wait::kNone) return;
  const bool is_preempted = state.wait == StackNote::Wait::kPreempted;
  switch_out(thread,
             {.kind = is_preempted ? Notice::Kind::kPreemption : Notice::Kind::kSwitchOut,
              .selected = thread.selected,
              .context = {thread.who, state.cpu},
              .moment = notice.moment},
             time);
}

}  // namespace branchline::query::calls
