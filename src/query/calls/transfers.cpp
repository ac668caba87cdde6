#include "query/calls/transfers.h"

#include <elf.h>

#include <algorithm>
#include <utility>

#include "base/huge_pages.h"
#include "input/survey.h"
#include "perfdata/records.h"
#include "perfdata/thread_note.h"
#include "query/calls/clock.h"

namespace branchline::query::calls {
namespace {

using perfdata::RecordType;
using trace::Step;
using Kind = Transfer::Kind;
namespace branch = isa::branch;

constexpr int kSlotBits = 16;
constexpr int kStepsAhead = 48;

size_t slot_of(uint64_t address) { return address * 0x9e3779b97f4a7c15 >> (64 - kSlotBits); }

uint64_t address_after(const Step& step) { return step.from + step.instruction().size(); }

// For the step with which trace ends. CoreSight may break off at any instruction.
bool leaves_function(const Step& step) {
  if (step.instruction().empty() || step.last != step.block->last()) return false;
  const isa::Exit exit = step.block->exit;
  return exit == isa::Exit::kReturn || exit == isa::Exit::kIndirectJump ||
         (exit == isa::Exit::kJump && step.to != 0 && (step.flags & branch::kCall) == 0);
}

// CoreSight's trace ends at the last instruction that ran, but the step before tells what is next.
uint64_t goes_on_at(const trace::Batch& batch, const Step& end) {
  const bool follows = &end != batch.steps().data() && ((&end)[-1].marks & Step::kSuperseded) != 0;
  if (follows) {
    const Step& last = (&end)[-1];
    return last.kind == Step::Kind::kBranch ? last.to : address_after(last);
  }
  return leaves_function(end) ? 0 : address_after(end);
}

}  // namespace

bool is_midway(const trace::Batch& batch, const Step& step) {
  if (step.kind != Step::Kind::kEvent) return false;
  const trace::Event& event = batch.events[step.to];
  return event.kind == trace::Event::Kind::kSyncPoint && event.exact;
}

void Transfers::clear() {
  list.clear();
  parts.clear();
  notices.clear();
  steps.clear();
  progress.clear();
  subtrees.clear();
  nodes.clear();
  slices.clear();
  pieces.clear();
}

TransferExtractor::TransferExtractor(const input::Source& source, symbols::ImageStore& images,
                                     const Filter& filter, Functions& functions, Detail detail,
                                     PathEffects* paths, PieceTable* pieces)
    : source_(source),
      trace_(*source.trace()),
      images_(images),
      timeless_(clock_of(source) == Clock::kNone),
      filter_(filter),
      functions_(functions),
      detail_(detail),
      targets_(1 << kSlotBits, huge_pages()),
      origins_(detail.inlined || detail.lines ? 1 << kSlotBits : 0),
      paths_(paths),
      arena_(huge_pages()),
      pieces_(pieces),
      known_steps_(pieces != nullptr ? 1 << kSlotBits : 0) {}

bool TransferExtractor::wants(const perfdata::Record& record) {
  switch (record.type) {
    case RecordType::kSwitch:
    case RecordType::kSwitchCpuWide:
    case RecordType::kFork:
    case RecordType::kExit: return true;
    case RecordType::kComm: return perfdata::read_comm(record).exec;
    case RecordType::kRead:
      return read_thread_note(record, perfdata::NoteKind::kSystemCall) || is_stack_note(record);
    default: return input::reports_lost_trace(record);
  }
}

void TransferExtractor::take_record(const engine::PlacedRecord& placed) {
  const perfdata::Record& record = placed.record;
  if (placed.is_early || !wants(record)) return;
  // Without times, records have no place among the steps.
  if (timeless_ && record.type != RecordType::kExit && record.type != RecordType::kFork) return;
  const perfdata::Sample sample = source_.recording()->sample(record);
  const auto thread_of = [&](int32_t pid, int32_t tid) {
    return source_.history().thread(pid, tid, placed.moment);
  };
  Notice notice{.context = {thread_of(sample.pid, sample.tid), sample.cpu},
                .moment = placed.moment};
  if (record.type == RecordType::kFork || record.type == RecordType::kExit) {
    const perfdata::Task task = perfdata::read_task(record);
    notice.kind = record.type == RecordType::kFork ? Notice::Kind::kFork : Notice::Kind::kExit;
    notice.context.thread = thread_of(task.pid, task.tid);
    notice.parent = thread_of(task.parent_pid, task.parent_tid);
  } else if (record.type == RecordType::kComm) {
    notice.kind = Notice::Kind::kExec;
  } else if (record.type == RecordType::kAux) {
    notice.kind = Notice::Kind::kGap;
    notice.reason = trace::error_text(trace::ErrorCode::kLostData);
  } else if (perfdata::is_stack_note(record)) {
    notice.kind = Notice::Kind::kStack;
    notice.stack = std::make_shared<perfdata::StackNote>(perfdata::read_stack_note(record));
    notice.context.thread = thread_of(notice.stack->pid, notice.stack->tid);
  } else if (const auto note = read_thread_note(record, perfdata::NoteKind::kSystemCall)) {
    notice.kind = Notice::Kind::kSystemCall;
    notice.call = {static_cast<uint16_t>(note->machine), static_cast<uint32_t>(note->value)};
  } else {
    const perfdata::Switch change = perfdata::read_switch(record);
    notice.kind = !change.out        ? Notice::Kind::kSwitchIn
                  : change.preempted ? Notice::Kind::kPreemption
                                     : Notice::Kind::kSwitchOut;
  }
  const uint64_t time = timeless_ || sample.time == perfdata::Sample::kNoTime ? 0 : sample.time;
  notice.selected = filter_.keeps_time(time);
  add_notice(notice);
  out_->list.back().time = time;
}

void TransferExtractor::take_run(const engine::Run& run) {
  memory_ = run.context->thread.memory;
  bool selected = filter_.keeps_thread(run.context->thread) && filter_.keeps_cpu(run.context->cpu);
  if (!selected || filter_.times.empty() || timeless_) {
    take_steps(run, run.steps, selected);
    return;
  }
  const auto is_kept = [&](const Step& step) {
    return filter_.keeps_time(trace_.scale.to_nanoseconds(step.time));
  };
  const auto is_timed = [](const Step& step) { return step.time != 0; };
  const auto end = run.steps.end();
  auto first = std::find_if(run.steps.begin(), end, is_timed);
  // What comes before a stream's first time is in no range, but stacks depend on it.
  const auto counts = [](const Step& step) {
    return step.kind <= Step::Kind::kRange || step.kind == Step::Kind::kTrail ||
           step.kind == Step::Kind::kEvent;
  };
  if (std::any_of(run.steps.begin(), first, counts)) {
    take_steps(run, {run.steps.begin(), first}, false);
  }
  while (first != end) {
    selected = is_kept(*first);
    const auto last = std::find_if(first, end, [&](const Step& step) {
      return step.time != first->time && is_timed(step) && is_kept(step) != selected;
    });
    take_steps(run, {first, last}, selected);
    first = last;
  }
}

[[gnu::flatten]] void TransferExtractor::take_steps(const engine::Run& run,
                                                    std::span<const Step> steps, bool selected) {
  if (steps.empty()) return;
  ticks_ = steps.front().time;
  next_step_ = steps.data();
  add_notice({.kind = Notice::Kind::kRun,
              .selected = selected,
              .context = *run.context,
              .stream = run.stream,
              .midway = is_midway(*run.batch, steps.front()),
              .goes_on = std::exchange(selected_, selected) == selected});
  here_ = {};
  origin_ = nullptr;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    // Most steps stay within the function. Whether a branch was taken must not cost a
    // misprediction.
    const Extent here = origins_.empty() && pieces_ == nullptr ? here_ : Extent();
    uint64_t ticks = ticks_;
    uint32_t instructions = instructions_;
    for (; step != steps.end(); ++step) {
      __builtin_prefetch(&*step + kStepsAhead);
      const uint64_t next = step->to + (step->from & -static_cast<uint64_t>(step->to == 0));
      if (std::max(next - here.start, step->from - here.start) >= here.size ||
          step->kind > Step::Kind::kRange || (step->flags & branch::kCallOrReturn) != 0) {
        break;
      }
      ticks = std::max(ticks, step->time);
      instructions += step->count;
    }
    ticks_ = ticks;
    instructions_ = instructions;
    if (step == steps.end()) break;
    take_step(run, *step);
  }
  add(Kind::kProgress, last_address(run, steps));
}

uint64_t TransferExtractor::last_address(const engine::Run& run, std::span<const Step> steps) {
  const auto found = std::find_if(steps.rbegin(), steps.rend(), [](const Step& step) {
    return step.kind == Step::Kind::kBranch ||
           ((step.kind == Step::Kind::kRange || step.kind == Step::Kind::kTrail) &&
            step.count != 0);
  });
  if (found == steps.rend()) return 0;
  const Step& last = found->kind == Step::Kind::kTrail
                         ? unfold(&run.batch->paths.items()[found->to + found->last - 2], 0).back()
                         : *found;
  return last.kind == Step::Kind::kBranch && last.to != 0 ? last.to : last.from;
}

void TransferExtractor::take_step(const engine::Run& run, const Step& step) {
  next_step_ = &step;
  if (step.kind == Step::Kind::kEvent) {
    const trace::Event& event = run.batch->events[step.to];
    ticks_ = std::max(ticks_, step.time);
    if (event.kind == trace::Event::Kind::kFrequency) progress_.frequency = event.payload;
    if (event.kind != trace::Event::Kind::kError) return;
    add(Kind::kProgress, step.from);
    add_notice(
        {Notice::Kind::kGap, true, *run.context, run.stream, trace::error_text(event.error)});
    here_ = {};
    return;
  }
  if (step.kind == Step::Kind::kTrail) return take_trail(run, step);
  if (step.kind == Step::Kind::kDoubt) progress_.instructions += step.count;
  if (step.kind > Step::Kind::kRange) return;
  if (step.count != 0 && !here_.covers(step.from)) add_arrival(Kind::kInside, step.from);
  if (pieces_ != nullptr && step.count != 0 && out_ != &learnt_) add_piece(step);
  if (origins_.empty()) {
    instructions_ += step.count;
  } else {
    take_origins(step);
  }
  ticks_ = std::max(ticks_, step.time);
  ++next_step_;
  if (step.kind == Step::Kind::kBranch) take_branch(run, step);
}

void TransferExtractor::take_origins(const Step& step) {
  for (unsigned index = step.last + 1 - step.count; index <= step.last; ++index, ++instructions_) {
    const uint64_t address = step.address_of(index);
    auto& slot = origins_[slot_of(address)];
    if (slot.address != address || slot.version != memory_.version) {
      slot = {address, memory_.version,
              &functions_.origin_at(memory_, address, detail_.inlined, detail_.lines)};
    }
    if (std::exchange(origin_, slot.value) != slot.value)
      add(Kind::kOrigin, address).origin = origin_;
  }
}

[[gnu::noinline]] void TransferExtractor::take_end(const engine::Run& run, const Step& step) {
  Transfer& end = add(Kind::kEnd, step.from, goes_on_at(*run.batch, step));
  here_ = {};
  const auto has = [&](isa::BranchFlags flags) { return (step.flags & flags) != 0; };
  const bool is_user = step.from < trace_.kernel_start;
  if (step.instruction().empty() && !has(branch::kSystemCall)) {
    const bool traps = is_user && has(branch::kAsync | branch::kInterrupt);
    end.away = traps ? Away::kInterrupt : Away::kStopped;
  } else if (is_user && (has(branch::kSystemCall) || as_text(step.instruction()) == "\xcd\x80")) {
    end.away = Away::kSystemCall;
    end.call = system_call_of(step);
  }
}

void TransferExtractor::take_branch(const engine::Run& run, const Step& step) {
  const isa::BranchFlags flags = step.flags;
  constexpr isa::BranchFlags kCrossing = branch::kAsync | branch::kSystemCall | branch::kInterrupt |
                                         branch::kVmEntry | branch::kVmExit;
  const bool calls = (flags & branch::kCall) != 0;
  const bool is_async = (flags & branch::kAsync) != 0;
  if ((flags & branch::kTraceBegin) != 0 || step.from == 0) {
    add_arrival(Kind::kBegin, step.to);
  } else if ((flags & branch::kTraceEnd) != 0 || step.to == 0) {
    take_end(run, step);
  } else if ((flags & branch::kAbort) != 0) {
    add_arrival(Kind::kIndirectJump, step.to);  // back to where the transaction began
  } else if ((flags & kCrossing) != 0) {
    add_arrival(calls || is_async ? Kind::kKernelEntry : Kind::kKernelExit, step.to,
                address_after(step));
  } else if (calls) {
    // A call of the next instruction only fetches its address.
    const uint64_t link = address_after(step);
    if (step.to != link || !here_.covers(link)) add_arrival(Kind::kCall, step.to, link);
  } else if ((flags & branch::kReturn) != 0) {
    add_arrival(Kind::kReturn, step.to);
  } else if (!here_.covers(step.to)) {
    const bool direct = step.block != nullptr && step.block->exit <= isa::Exit::kJump;
    add_arrival(direct ? Kind::kJump : Kind::kIndirectJump, step.to, step.from + step.length());
  }
}

Transfer& TransferExtractor::add(Kind kind, uint64_t to, uint64_t link) {
  Transfer& transfer = out_->list.emplace_back();
  transfer = {nanoseconds(), to, link, {}, std::exchange(instructions_, 0), kind};
  if (detail_.steps) out_->steps.push_back(next_step_);
  return transfer;
}

[[gnu::noinline]] TransferExtractor::Target TransferExtractor::target_at(uint64_t address) {
  Target target{functions_.extent_at(memory_, address), Thunk::kNone};
  const history::Mapping mapping =
      address >= trace_.kernel_start ? memory_.find_kernel(address) : memory_.find_user(address);
  if (mapping.file == nullptr) return target;
  const symbols::Image& image = images_.image(*mapping.file);
  if (image.machine() == EM_ARM) return target;
  const auto kind_at = image.machine() == EM_AARCH64 ? a64_thunk_at : thunk_at;
  target.thunk = kind_at(image.bytes(), image.offset_of(mapping, address));
  // With a symbol it may be a function that consists of an inline thunk; a thunk's name tells.
  const uint64_t start = image.offset_of(mapping, target.extent.start);
  if (target.extent.starts_function && kind_at(image.bytes(), start) == Thunk::kEntry &&
      !mapping.file->kernel && image.find_symbol(start) == nullptr) {
    target.extent.function = &functions_.named("[thunk]", Role::kStub);
  } else if (image.machine() == EM_AARCH64) {
    // A thunk within a function may jump to that function, which must be seen as leaving it.
    constexpr uint32_t kThunkSize = 8;
    const uint64_t first = target.thunk == Thunk::kEntry ? address : address - kThunkSize / 2;
    if (first > target.extent.start &&
        kind_at(image.bytes(), image.offset_of(mapping, first)) == Thunk::kEntry) {
      target.extent = {target.extent.function, first, kThunkSize};
    }
  }
  return target;
}

const TransferExtractor::Target& TransferExtractor::slot_for(uint64_t address) {
  auto& slot = targets_[slot_of(address)];
  if (slot.address != address || slot.version != memory_.version) [[unlikely]] {
    slot = {address, memory_.version, target_at(address)};
  }
  return slot.value;
}

void TransferExtractor::add_arrival(Kind kind, uint64_t to, uint64_t link) {
  const Target& target = slot_for(to);
  here_ = target.extent;
  origin_ = nullptr;
  Transfer& transfer = add(kind, to, link);
  transfer.function = here_.function;
  transfer.thunk = target.thunk;
  transfer.at_entry = here_.starts_function && to == here_.start;
}

[[gnu::noinline]] void TransferExtractor::add_piece(const Step& step) {
  KnownStep& known = known_steps_[slot_of(reinterpret_cast<uintptr_t>(step.block) + step.count)];
  if (known.block != step.block || known.last != step.last || known.count != step.count) {
    known = {step.block, step.last, step.count, pieces_->code_of(step)};
  }
  out_->pieces.add({static_cast<uint32_t>(out_->list.size() - 1), known.code});
}

void TransferExtractor::add_notice(const Notice& notice) {
  add(Kind::kNotice, 0, out_->notices.size());
  out_->notices.push_back(notice);
}

}  // namespace branchline::query::calls
