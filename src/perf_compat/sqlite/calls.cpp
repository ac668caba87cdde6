#include "perf_compat/sqlite/calls.h"

#include <algorithm>
#include <utility>

namespace branchline::perf_compat::sqlite {

namespace branch = isa::branch;

CallPaths::Path* CallPaths::below(Path* parent, const AddressIds& place) {
  const Path path{parent, place.symbol, place.symbol != 0 ? 0 : place.address,
                  in_kernel(place.address), place.is_thunk};
  return &paths_.try_emplace({parent, path.symbol, path.address}, path).first->second;
}

uint64_t CallPaths::id_of(Path* path) {
  std::vector<Path*> unwritten;
  for (Path* at = path; at != nullptr && at->id == 0; at = at->parent) unwritten.push_back(at);
  for (; !unwritten.empty(); unwritten.pop_back()) {
    Path& next = *unwritten.back();
    next.id = table_.add(next.parent != nullptr ? next.parent->id : 0, next.symbol, next.address);
  }
  return path->id;
}

void CallStack::enter(const AddressIds& place, uint64_t return_address, uint8_t flags,
                      bool is_untraced) {
  CallPaths::Path* path =
      paths_.below(frames_.empty() ? paths_.root() : frames_.back().path, place);
  frames_.push_back({path, return_address, flags, is_untraced, now_});
}

void CallStack::leave(uint8_t flags) {
  const auto id_of = [this](Frame& frame) {
    return frame.id != 0 ? frame.id : frame.id = calls_.new_id();
  };
  Frame frame = frames_.back();
  frames_.pop_back();
  const uint64_t path = paths_.id_of(frame.path);
  const uint64_t id = id_of(frame);
  const Mark& start = frame.start;
  calls_.insert(id, task_.thread, task_.program, path, start.time, now_.time,
                now_.branches - start.branches, start.sample, now_.sample, frame.path->parent->id,
                frame.flags | flags, frames_.empty() ? 0 : id_of(frames_.back()),
                now_.instructions - start.instructions, now_.cycles - start.cycles);
}

void CallStack::abandon() {
  now_.sample = 0;
  while (!frames_.empty()) leave(kNoReturn);
}

void CallStack::leave_kernel() {
  while (!frames_.empty() && frames_.back().path->in_kernel) leave(kNoReturn);
}

void CallStack::take(const Branch& branch, Tasks::Ids task) {
  const auto& [sample, id, from, to] = branch;
  const bool execed = task.program != task_.program && sample.pid == sample.tid;
  if (std::exchange(epoch_, sample.epoch) != sample.epoch || execed) abandon();
  if (frames_.empty()) task_ = task;
  if (from.address == 0 && to.address == 0) return;

  now_.sample = id;
  now_.time = sample.time;
  const bool is_first = frames_.empty();
  if (const AddressIds& known = from.address != 0 ? from : to; is_first)
    enter(known, known.address, kNoCall);
  ++now_.branches;
  now_.cycles += sample.cycles;
  if (sample.cycles != 0) now_.instructions += sample.instructions;

  const bool after_own_middle = std::exchange(called_own_middle_, false);
  const uint64_t next_address = from.address + sample.instruction.size();
  const auto is = [flags = sample.flags](isa::BranchFlags any) { return (flags & any) != 0; };
  if (is(branch::kCall)) {
    if (from.address == 0 || to.address == 0 || to.address == next_address) return;
    enter(to, next_address, 0, is(branch::kTraceEnd));
    called_own_middle_ = !after_own_middle && to.symbol == from.symbol && to.offset != 0;
  } else if (is(branch::kReturn)) {
    if (to.address == 0) {
      if (is(branch::kSystemCall | branch::kInterrupt)) leave_kernel();
    } else if (after_own_middle && frames_.size() > 2 &&
               frames_.back().return_address != to.address) {
      take_retpoline(to);
    } else if (from.address != 0) {
      take_return(branch);
    }
  } else if (is(branch::kTraceBegin)) {
    if (frames_.back().is_untraced) leave();
  } else if (is(branch::kTraceEnd)) {
    if (!is_first) enter({}, next_address, 0, true);
  } else if (is(branch::kBranch) && to.symbol != 0 && to.symbol != from.symbol && to.offset == 0) {
    enter(to, 0, kNotACall);  // a tail call
  }
}

void CallStack::take_return(const Branch& branch) {
  if (frames_.size() == 1 && frames_[0].path->symbol == branch.from.symbol) return leave();
  const auto caller = std::find_if(frames_.rbegin(), frames_.rend(), [&](const Frame& frame) {
    return frame.return_address == branch.to.address && (frame.flags & kNotACall) == 0;
  });
  if (caller == frames_.rend()) return take_stray_return(branch);
  for (auto skipped = caller - frames_.rbegin(); skipped > 0; --skipped) leave(kNoReturn);
  leave();
}

// One that no open call expects.
void CallStack::take_stray_return(const Branch& branch) {
  const auto& [sample, id, from, to] = branch;
  const bool from_kernel = paths_.in_kernel(from.address);
  if (!from_kernel || !paths_.in_kernel(to.address)) leave_kernel();
  if (from_kernel && frames_.empty()) return enter(to, 0, kNoCall);

  if (from.symbol != (frames_.empty() ? 0 : frames_.back().path->symbol)) {
    // Neither function was seen to be called.
    enter(to, to.address, kNoCall);
    enter(from, from.address, kNoCall);
    leave();
  } else if (frames_.empty()) {
    enter(to, to.address, kNoCall);
  } else {
    enter(to, 0, kNoCall | kNotACall);  // the return serves as a jump
  }
}

// A retpoline calls into its own middle and then returns to the real target. It is shown as the
// indirect call or jump that it stands for.
void CallStack::take_retpoline(const AddressIds& target) {
  const bool in_thunk = frames_.back().path->is_thunk;
  if (in_thunk) frames_.pop_back();
  Frame& call = frames_.back();
  const uint64_t origin = (in_thunk ? call.path->parent : call.path)->symbol;
  if (origin != 0 && origin == target.symbol && (!in_thunk || target.offset != 0)) {
    frames_.pop_back();
  } else {
    call.path = paths_.below(call.path->parent, target);
  }
}

}  // namespace branchline::perf_compat::sqlite
