#include "record/recorder.h"

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "record/host.h"
#include "record/requests.h"
#include "record/workload.h"

namespace branchline::record {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// The longest that records wait in a ring. A reader of a pipe holds back two rounds more.
constexpr milliseconds kFileRound(500);
constexpr milliseconds kPipeRound(100);

int32_t require_process_of(int32_t thread) {
  if (const auto process = process_of(thread)) return *process;
  throw Error("there is no process or thread {}", thread);
}

class Recorder {
 public:
  Recorder(const Settings& settings, Warnings& warnings);
  Outcome run();

 private:
  enum Slot : size_t { kSignals, kControl, kFirstEvent };  // in `waits_`

  void find_threads();
  void start();
  void write_existing();
  void wait();
  void obey(std::string_view command);
  void drain();
  void take_snapshot();

  const Settings& settings_;
  Warnings& warnings_;
  Plan plan_;
  Control control_;
  Signals signals_;
  std::optional<Workload> workload_;
  std::vector<int32_t> threads_;
  Opener opener_;
  std::optional<EventSet> events_;
  std::optional<Trigger> trigger_;
  std::optional<Output> output_;

  std::vector<pollfd> waits_;
  size_t targets_end_ = 0;  // the waits up to here are on what is being recorded
  std::optional<Clock::time_point> enable_at_;
  std::vector<bool> had_trace_;  // in the last round, by buffer
  bool last_round_was_empty_ = true;
  uint64_t snapshots_ = 0;
  bool done_ = false;
  bool told_to_stop_ = false;
};

Recorder::Recorder(const Settings& settings, Warnings& warnings)
    : settings_(settings),
      warnings_(warnings),
      plan_(make_plan(settings, warnings)),
      control_(settings.control),
      opener_(settings, warnings) {
  if (!settings.command.empty()) {
    workload_.emplace(settings.command, signals_.earlier_mask(), settings.path == "-");
  }
  find_threads();
  events_.emplace(plan_, threads_, opener_, warnings);
  had_trace_.resize(events_->buffers().size());

  waits_ = {{signals_.descriptor(), POLLIN, 0}, {control_.descriptor(), POLLIN, 0}};
  const auto wait_on_events = [&](bool system_wide) {
    for (const EventSet::Instance& instance : events_->instances()) {
      if (plan_.events[instance.event].system_wide != system_wide) continue;
      waits_.push_back({instance.descriptor.get(), POLLIN, 0});
    }
  };
  wait_on_events(false);
  targets_end_ = waits_.size();
  wait_on_events(true);

  if (!settings.trigger.empty()) {
    if (settings.follows_command()) workload_->load();
    trigger_.emplace(plan_, threads_, opener_, warnings);
    for (const int descriptor : trigger_->descriptors()) waits_.push_back({descriptor, POLLIN, 0});
  }
  // Last, so that a refusal leaves an earlier recording alone.
  output_.emplace(plan_, *events_, threads_);
}

void Recorder::find_threads() {
  std::set<int32_t> threads;
  for (const int32_t thread : settings_.threads) {
    require_process_of(thread);
    threads.insert(thread);
  }
  for (const int32_t process : settings_.processes) {
    // One of a user's processes may have ended since.
    const int32_t whole = settings_.user.empty() ? require_process_of(process) : process;
    const auto tasks = list_ids(fmt::format("/proc/{}/task", whole));
    threads.insert(tasks.begin(), tasks.end());
  }
  if (!settings_.attaches()) threads = {settings_.is_cpu_wide() ? -1 : workload_->pid()};
  threads_.assign(threads.begin(), threads.end());
}

void Recorder::write_existing() {
  if (plan_.records_kernel()) output_->write_kernel(warnings_);
  std::set<int32_t> processes;
  if (settings_.follows_command()) {
    output_->write_name(workload_->pid(), workload_->pid(), "perf-exec");
  } else if (settings_.is_cpu_wide()) {
    for (const int32_t process : list_ids("/proc")) processes.insert(process);
  } else {
    for (const int32_t thread : threads_) {
      if (const auto process = process_of(thread)) processes.insert(*process);
    }
  }
  for (const int32_t process : processes) output_->write_process(process);
  output_->writer().write(perfdata::RecordType::kFinishedInit, 0, {});
  output_->writer().commit();
}

// Maps are reported before /proc is read, so that none falls in between. Where a dummy event
// reports them, the others wait, lest they fill the rings meanwhile.
void Recorder::start() {
  const bool by_us = !settings_.follows_command() && settings_.delay == 0;
  const bool early = by_us && !plan_.events.back().helper;
  events_->enable_helpers();
  if (early) events_->set_enabled(true);
  write_existing();
  if (by_us && !early) events_->set_enabled(true);
  if (settings_.delay > 0) enable_at_ = Clock::now() + milliseconds(settings_.delay);
  if (workload_) workload_->start();
}

void Recorder::wait() {
  milliseconds timeout = settings_.path == "-" ? kPipeRound : kFileRound;
  if (enable_at_) {
    timeout = std::clamp(std::chrono::ceil<milliseconds>(*enable_at_ - Clock::now()),
                         milliseconds(0), timeout);
  }
  if (poll(waits_.data(), waits_.size(), static_cast<int>(timeout.count())) < 0) {
    if (errno == EINTR) return;
    throw system_error("cannot wait for events");
  }
  if (trigger_ && trigger_->has_fired()) take_snapshot();
  if (enable_at_ && Clock::now() >= *enable_at_) {
    enable_at_.reset();
    events_->set_enabled(true);
  }

  while (const int signal = waits_[kSignals].revents != 0 ? signals_.next() : 0) {
    if (signal == SIGUSR2 && settings_.snapshots) take_snapshot();
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP) done_ = true;
    if (signal == SIGCHLD && workload_ && workload_->status()) done_ = true;
  }
  if (waits_[kControl].revents != 0) {
    for (const std::string& command : control_.read_commands()) obey(command);
    waits_[kControl].fd = control_.descriptor();
  }

  // An event hangs up when its thread and all that inherited it have ended.
  bool targets_remain = false;
  for (size_t slot = kFirstEvent; slot < waits_.size(); ++slot) {
    if ((waits_[slot].revents & (POLLHUP | POLLERR)) != 0) waits_[slot].fd = -1;
    if (slot < targets_end_ && waits_[slot].fd != -1) targets_remain = true;
  }
  if (!targets_remain && settings_.attaches()) done_ = told_to_stop_ = true;
}

void Recorder::obey(std::string_view command) {
  const std::string_view verb = command.substr(0, command.find(' '));
  const std::string_view name = trim(command.substr(verb.size()));
  if (verb == "enable" || verb == "disable") {
    if (!events_->set_enabled(verb == "enable", name)) {
      warnings_.add(fmt::format("--control: there is no event {}", name));
    }
  } else if (verb == "snapshot" && settings_.snapshots) {
    take_snapshot();
  } else if (verb == "stop") {
    done_ = told_to_stop_ = true;
  } else if (verb != "ping") {
    warnings_.add(
        fmt::format("--control: ignoring '{}'; the commands are enable, disable, ping, "
                    "stop, and with -S, snapshot",
                    command));
  }
  control_.acknowledge();
}

// Records first: the trace that an AUX record speaks of then lies in the same round.
void Recorder::drain() {
  const uint64_t size_before = output_->writer().size();
  for (size_t index = 0; index < events_->buffers().size(); ++index) {
    Ring& ring = *events_->buffers()[index].ring;
    if (const RingSpan records = ring.records(); records.size() != 0) {
      output_->write_records(records);
      ring.release_records(records);
    }
    if (plan_.aux_mode != AuxMode::kFull) continue;
    const RingSpan trace = ring.trace();
    if (trace.size() != 0) {
      output_->write_trace(index, trace);
      ring.release_trace(trace);
    }
    // The kernel disables an event whose ring is full, perhaps only just after we have emptied it.
    if (trace.size() != 0 || had_trace_[index]) events_->resume_trace(index);
    had_trace_[index] = trace.size() != 0;
  }
  const bool empty = output_->writer().size() == size_before;
  output_->write_clocks();
  // One more round after the last records lets a reader of a pipe release them.
  if (!std::exchange(last_round_was_empty_, empty) || !empty) output_->writer().finish_round();
}

void Recorder::take_snapshot() {
  const uint64_t limit = settings_.snapshots->size != 0 ? settings_.snapshots->size : UINT64_MAX;
  events_->pause_trace();
  for (size_t index = 0; index < events_->buffers().size(); ++index) {
    const RingSpan trace = events_->buffers()[index].ring->snapshot(limit);
    if (trace.size() != 0) output_->write_trace(index, trace);
    events_->resume_trace(index);
  }
  output_->writer().commit();
  ++snapshots_;
}

Outcome Recorder::run() {
  start();
  while (!done_) {
    wait();
    if (!done_) drain();
  }
  // Hardware hands over the last of its trace only when it is stopped.
  events_->set_enabled(false);
  if (settings_.snapshots &&
      (settings_.snapshots->at_exit || (trigger_ && trigger_->has_fired()))) {
    take_snapshot();
  }
  drain();
  output_->finish(warnings_);

  Outcome outcome{output_->totals()};
  outcome.totals.snapshots = snapshots_;
  if (workload_) {
    const bool has_ended = workload_->status().has_value();
    signals_.release();
    const int status = workload_->terminate();
    if (has_ended || !told_to_stop_) outcome.wait_status = status;
  }
  return outcome;
}

}  // namespace

Outcome record(const Settings& settings, Warnings& warnings) {
  return Recorder(settings, warnings).run();
}

}  // namespace branchline::record
