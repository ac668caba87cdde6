#include "perf_compat/sqlite/exporter.h"

#include "base/text.h"

namespace branchline::perf_compat::sqlite {

using perfdata::RecordType;
using samples::Sample;

class Exporter::Feed final : public samples::Consumer {
 public:
  explicit Feed(Exporter& exporter) : exporter_(exporter) {}

  void begin(unsigned /*worker*/) override {}
  void sample(const Sample& sample) override { exporter_.add_sample(sample); }
  void record(const perfdata::Record& record, const Sample& sample) override {
    exporter_.add_record(record, sample);
  }
  void error(const perfdata::AuxtraceError& /*error*/) override {
    exporter_.warnings_.add(
        "the trace has errors, so calls may be missing; 'script --itrace=e' lists them");
  }

 private:
  Exporter& exporter_;
};

Exporter::Exporter(samples::SampleSession& session, const std::string& path,
                   const std::string& name, Warnings& warnings)
    : warnings_(warnings),
      schema_(path, name),
      paths_(schema_.call_paths, session.kernel_start()),
      resolver_(session.images()),
      event_ids_(session.events().size()) {}

samples::Needs Exporter::needs() {
  const auto is_about_threads = [](const perfdata::Record& record) {
    return record.type == RecordType::kComm || record.type == RecordType::kFork ||
           record.type == RecordType::kSwitch || record.type == RecordType::kSwitchCpuWide;
  };
  return {.make_consumer = [this] { return std::make_unique<Feed>(*this); },
          .wants_record = is_about_threads,
          .stacks = samples::Needs::Stacks::kPerfs,
          .cycles = true,
          .in_order = true};
}

void Exporter::finish() {
  // The order decides the calls' IDs, and perf keeps its threads in buckets by tid.
  constexpr uint32_t kPerfsBuckets = 256;
  std::multimap<uint32_t, CallStack*> by_bucket;
  for (auto& [thread, stack] : stacks_) {
    by_bucket.emplace(static_cast<uint32_t>(std::get<0>(thread)) % kPerfsBuckets, &stack);
  }
  for (const auto& [bucket, stack] : by_bucket) stack->abandon();
  schema_.finish();
}

// As in perf, each address without a symbol gets one of its own, of no size.
AddressIds Exporter::place_of(const symbols::Location& location) {
  const symbols::Image* image = location.image;
  if (image == nullptr) return {location.address};
  uint64_t& dso = dso_ids_[image];
  if (dso == 0) {
    dso = schema_.dsos.add(kHostMachine, image->short_name(), image->long_name(),
                           hex_digits(image->file().build_id));
  }
  const symbols::Symbol unnamed{"unknown", location.relative_address, 0};
  const symbols::Symbol& symbol = location.symbol != nullptr ? *location.symbol : unnamed;
  uint64_t& id =
      location.symbol != nullptr ? symbol_ids_[&symbol] : unnamed_ids_[{dso, unnamed.start}];
  if (id == 0)
    id = schema_.symbols.add(dso, symbol.start, symbol.start + symbol.size, symbol.binding,
                             symbol.name);
  return {
      location.address, dso, id, symbol.size != 0 ? location.symbol_offset : 0,
      symbol.name.starts_with("__x86_indirect_thunk_") || symbol.name == "__indirect_thunk_start"};
}

uint64_t Exporter::path_of_callchain(const Sample& sample) {
  resolver_.resolve_callchain(sample.thread->memory, sample.callchain,
                              symbols::Resolver::kDefaultMaxDepth, frames_);
  if (frames_.empty()) return 0;
  CallPaths::Path* path = paths_.root();
  for (; !frames_.empty(); frames_.pop_back()) {
    symbols::Location& frame = frames_.back();
    // As in perf, a return address has the symbol that covers it, even if that is not the caller.
    frame = resolver_.resolve(sample.thread->memory, frame.address, frame.mode);
    if (frame.symbol == nullptr) frame.relative_address = frame.address;  // as in perf
    path = paths_.below(path, place_of(frame));
  }
  return paths_.id_of(path);
}

void Exporter::add_sample(const Sample& sample) {
  uint64_t& event = event_ids_[sample.event->index];
  if (event == 0) event = schema_.events.add(printable(sample.event->name));
  const Tasks::Ids task = tasks_.ids_of(sample.pid, sample.tid);
  const history::Memory& memory = sample.thread->memory;
  const uint64_t id = schema_.samples.new_id();
  const AddressIds from = place_of(resolver_.resolve(memory, sample.ip, sample.mode));
  const uint64_t path = path_of_callchain(sample);
  AddressIds to;
  if (sample.event->has_code_address()) {
    to = place_of(resolver_.resolve_target(memory, sample.addr, sample.mode));
    const std::tuple thread(sample.tid, task.thread, sample.tid == 0 ? sample.cpu : -1);
    stacks_.try_emplace(thread, schema_.calls, paths_)
        .first->second.take({sample, id, from, to}, task);
  }
  namespace branch = isa::branch;
  schema_.samples.insert(id, event, kHostMachine, task.thread, task.program, from.dso, from.symbol,
                         from.offset, sample.ip, sample.time, sample.cpu, to.dso, to.symbol,
                         to.offset, sample.addr, sample.period, sample.weight, sample.transaction,
                         sample.data_src, sample.flags & ~branch::kInTransaction,
                         (sample.flags & branch::kInTransaction) != 0, path,
                         sample.cycles != 0 ? sample.instructions : 0, sample.cycles, sample.flags);
  if (const auto fields = SynthesizedFields::of(sample)) add_details(id, *fields);
}

void Exporter::add_details(uint64_t id, const SynthesizedFields& fields) {
  switch (fields.kind) {
    using enum samples::Synthesized;
    case kPtwrite: return schema_.ptwrite.insert(id, fields.value, fields.exact_ip());
    case kMwait: return schema_.mwait.insert(id, fields.hints(), fields.extensions());
    case kPowerEntry:
      return schema_.pwre.insert(id, fields.cstate(), fields.sub_cstate(), fields.by_hardware());
    case kStopped: return schema_.exstop.insert(id, fields.exact_ip());
    case kPowerExit:
      return schema_.pwrx.insert(id, fields.deepest_cstate(), fields.last_cstate(),
                                 fields.wake_reason());
    case kCbr:
      return schema_.cbr.insert(id, fields.ratio(), fields.megahertz(),
                                fields.percent_of_nominal().value_or(0));
    case kPsb: return;
  }
}

void Exporter::add_record(const perfdata::Record& record, const Sample& sample) {
  if (record.type == RecordType::kComm)
    return tasks_.rename(perfdata::read_comm(record), sample.time);
  if (record.type == RecordType::kFork) return tasks_.fork(perfdata::read_task(record));
  add_switch(perfdata::read_switch(record), sample);
}

// A switch matters only if it involves a thread that the recording names, other than the idle one.
void Exporter::add_switch(const perfdata::Switch& change, const Sample& sample) {
  bool matters = false;
  const auto ids_of = [&](int32_t pid, int32_t tid) {
    if (!tasks_.is_named(tid)) return Tasks::Ids();
    matters = matters || tid != 0;
    return tasks_.ids_of(pid, tid);
  };
  Tasks::Ids in = ids_of(sample.pid, sample.tid);
  Tasks::Ids out = ids_of(change.other_pid, change.other_tid);
  if (!matters) return;
  if (change.out) std::swap(in, out);
  schema_.switches.add(kHostMachine, sample.time, sample.cpu, out.thread, out.program, in.thread,
                       in.program,
                       !change.out        ? 0
                       : change.preempted ? 3
                                          : 1);
}

}  // namespace branchline::perf_compat::sqlite
