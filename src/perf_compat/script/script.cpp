#include "perf_compat/script/script.h"

#include <algorithm>

#include "base/text.h"
#include "perf_compat/records/dump.h"
#include "perf_compat/records/record_line.h"
#include "perf_compat/script/branch_lines.h"
#include "symbols/image.h"

namespace branchline::perf_compat::script {
namespace {

using perfdata::RecordType;
using samples::Sample;

std::vector<Layout> layouts_for(const Settings& settings, const samples::SampleSession& session) {
  const perfdata::Recording* recording = session.recording();
  const bool all_late = recording == nullptr || recording->is_pipe();
  return settings.fields.layouts({.all = session.events(),
                                  .known_at_start = all_late ? 0 : recording->events().size(),
                                  .has_trace = session.source().has_trace(),
                                  .hide_callchains = settings.hide_callchains});
}

}  // namespace

class Script::Printer final : public samples::Consumer {
 public:
  explicit Printer(Script& script)
      : script_(script), settings_(script.shared_.settings), layouts_(script.shared_.layouts) {}

  void begin(unsigned worker) override {
    worker_ = &script_.worker(worker);
    page_.start(guess_);
  }

  void sample(const Sample& sample) override {
    const Layout& layout = layouts_[sample.event->index];
    if (settings_.dump) dump_location(sample);
    const bool shown = settings_.graph_functions.empty() ||
                       script_.is_in_graph(sample, worker_->body.callee(sample, layout));
    if (shown && !layout.fields.empty()) {
      page_.text += worker_->start.of_sample(sample, layout);
      worker_->body.append(page_, sample, layout);
      if (layout.has(Field::kSourceCode)) {
        script_.source_code_->append(
            page_.text, *sample.thread,
            worker_->body.resolver().resolve(sample.thread->memory, sample.ip, sample.mode));
      }
    }
    if (settings_.dump && !sample.aux.empty()) dump_trace("\n", sample.aux);
  }

  bool takes_branches(const perfdata::Event& event) const override {
    return !script_.source_code_ && has_plain_branch_lines(settings_, layouts_[event.index]);
  }

  void branches(Sample& sample, std::span<const samples::Branch> branches) override {
    append_branch_lines(page_, worker_->start, worker_->body, layouts_[sample.event->index], sample,
                        branches);
  }

  void error(const perfdata::AuxtraceError& error) override {
    if (!settings_.dump) append_auxtrace_error(page_.text, error);
  }

  void record(const perfdata::Record& record, const Sample& sample) override {
    if (settings_.dump) {
      append_dump(page_.text, *script_.session_.recording(), record);
      if (record.type == RecordType::kAuxtrace) dump_trace(".\n", record.payload);
    }
    if (settings_.shown_records.contains(record.type)) show_record(record, sample);
  }

  void finish() override {
    page_.write(script_.widths_, script_.write_);
    guess_ = script_.widths_;
  }

 private:
  void show_record(const perfdata::Record& record, Sample sample) {
    if (sample.event != nullptr) {
      if (sample.event->attr.sample_id_all == 0) {
        const bool timed = record.type == RecordType::kFork || record.type == RecordType::kExit;
        sample.time = timed ? perfdata::read_task(record).time : 0;
        sample.cpu = 0;
        sample.pid = sample.thread->pid;
        sample.tid = sample.thread->tid;
      }
      if (!script_.session_.options().filter.keeps_cpu(sample.cpu)) return;
      worker_->start.append_for_record(page_.text, sample, layouts_[sample.event->index],
                                       record.type);
    }
    std::string patched;
    if (record.type == RecordType::kTextPoke) {
      const auto& place = worker_->body.resolver().resolve(sample.thread->memory,
                                                           perfdata::read_text_poke(record).address,
                                                           perfdata::CpuMode::kKernel);
      if (place.symbol != nullptr)
        append(patched, "{}+{:#x}", place.symbol->name, place.symbol_offset);
    }
    append_record_line(page_.text, record, patched);
  }

  void dump_location(const Sample& sample) {
    using perfdata::CpuMode;
    const symbols::Image* image =
        worker_->body.resolver().resolve(sample.thread->memory, sample.ip, sample.mode).image;
    const bool on_host = sample.mode == CpuMode::kKernel || sample.mode == CpuMode::kUser;
    append_dump_location(page_.text, sample.thread->comm, sample.tid,
                         image != nullptr ? image->long_name()
                         : on_host        ? "<not found>"
                                          : "[hypervisor]");
  }

  // A buffer's listing is many times its size, so it is written in parts. Dumps run in order.
  void dump_trace(std::string_view separator, Bytes trace) {
    page_.text += separator;
    script_.session_.source().list_packets(trace, page_.text, [this] {
      finish();
      page_.start(guess_);
    });
  }

  Script& script_;
  const Settings& settings_;
  const std::vector<Layout>& layouts_;
  Worker* worker_ = nullptr;
  Page page_;
  ColumnWidths guess_;
};

Script::Script(const Settings& settings, samples::SampleSession& session, Write write)
    : session_(session),
      write_(std::move(write)),
      shared_{settings, session.images(),  layouts_for(settings, session), nullptr,
              "",       settings.max_stack},
      workers_(session.options().jobs),
      graph_names_{.symbols = settings.graph_functions} {
  if (shared_.max_stack == 0) {
    shared_.max_stack =
        std::max<size_t>(symbols::Resolver::kDefaultMaxDepth, session.itrace().callchain_size);
  }
  if (settings.fields.any_has(Field::kSourceCode)) {
    shared_.source_code = &source_code_.emplace(session);
  }
  const perfdata::Recording* recording = session.recording();
  if (recording == nullptr) return;
  shared_.arch = recording->features().arch;
  const auto find_function = [&session](uint64_t address) {
    const history::Thread idle =
        session.source().history().thread(0, 0, session.source().record_count());
    const symbols::Location place =
        symbols::resolve(session.images(), idle.memory, address, perfdata::CpuMode::kKernel);
    if (place.symbol == nullptr) return Tracepoints::Function();
    return Tracepoints::Function{std::string(place.symbol->name), address - place.symbol_offset};
  };
  shared_.tracepoints = &tracepoints_.emplace(*recording, find_function);
}

samples::Needs Script::needs() {
  using Stacks = samples::Needs::Stacks;
  const Settings& settings = shared_.settings;
  const bool graphs = !settings.graph_functions.empty();
  samples::Needs needs{.make_consumer = [this] { return std::make_unique<Printer>(*this); },
                       .call_depth = graphs || settings.fields.any_has(Field::kCallIndent),
                       .stacks = settings.true_stacks ? Stacks::kTrue : Stacks::kTrueChains,
                       .cycles = settings.fields.any_has(Field::kIpc),
                       .takes_added_stacks = true,
                       .in_order = graphs || source_code_ || settings.dump ||
                                   settings.time_base != Settings::TimeBase::kClock};
  if (settings.dump || !settings.shown_records.empty()) {
    needs.wants_record = [&settings](const perfdata::Record& record) {
      return settings.dump || settings.shown_records.contains(record.type);
    };
  }
  return needs;
}

Script::Worker& Script::worker(unsigned index) {
  if (!workers_[index]) {
    workers_[index] =
        std::make_unique<Worker>(LineStart(shared_.settings), LineBody(shared_, workers_.size()));
  }
  return *workers_[index];
}

bool Script::is_in_graph(const Sample& sample, const symbols::Location* callee) {
  const std::pair thread(sample.thread->identity, sample.tid);
  if (const auto entered = graph_depths_.find(thread); entered != graph_depths_.end()) {
    if (sample.call_depth > entered->second) return true;
    graph_depths_.erase(entered);
    return false;
  }
  // A call through the PLT is shown as a call of the stub.
  if (callee == nullptr ||
      !(graph_functions_.keeps(*callee) || graph_functions_.is_stub(*callee))) {
    return false;
  }
  graph_depths_[thread] = sample.call_depth;
  return true;
}

}  // namespace branchline::perf_compat::script
