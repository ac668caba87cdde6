#include "record/recorder.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "record/drain.h"
#include "record/file_series.h"
#include "record/flight/flight_recorder.h"
#include "record/flight/kernel_layout.h"
#include "record/flight/mark_switch.h"
#include "record/flight/triggers.h"
#include "record/host.h"
#include "record/requests.h"
#include "record/workload.h"

namespace branchline::record {
namespace {

using Clock = std::chrono::steady_clock;
using Cause = perfdata::Trigger::Cause;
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
  std::set<int32_t> recorded_processes() const;
  void start();
  void write_existing();
  void write_processes();
  void wait();
  void take_signal(int signal);
  void obey(std::string_view command);
  void drain();
  void take_snapshot(std::vector<perfdata::Trigger> triggers);
  void limit_file();
  void close_file();
  void take_last_snapshot();

  const Settings& settings_;
  Warnings& warnings_;
  Plan plan_;
  Control control_;
  Signals signals_;
  std::optional<Workload> workload_;
  std::vector<int32_t> threads_;
  Opener opener_;
  std::optional<EventSet> events_;
  std::optional<Triggers> triggers_;
  std::deque<MarkSwitch> mark_switches_;
  std::optional<Output> output_;
  std::optional<Drain> drain_;
  std::optional<FlightRecorder> flight_;
  FileSeries switched_;
  std::set<int32_t> processes_;  // that the last file named

  std::vector<pollfd> waits_;
  size_t targets_end_ = 0;  // the waits up to here are on what is being recorded
  std::optional<Clock::time_point> enable_at_;
  std::optional<Clock::time_point> switch_at_;
  uint64_t size_at_round_ = 0;
  bool last_round_was_empty_ = true;
  uint64_t snapshots_ = 0;
  bool done_ = false;
  bool told_to_stop_ = false;
  bool reached_max_size_ = false;
};

Recorder::Recorder(const Settings& settings, Warnings& warnings)
    : settings_(settings),
      warnings_(warnings),
      plan_(make_plan(settings, warnings)),
      control_(settings.control),
      opener_(settings, warnings),
      switched_(settings.path, settings.switch_max_files) {
  if (!settings.command.empty()) {
    workload_.emplace(settings.command, signals_.earlier_mask(), settings.path == "-",
                      plan_.hardware != nullptr || settings.snapshots);
  }
  find_threads();
  events_.emplace(plan_, threads_, opener_, warnings);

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

  if (settings.snapshots) {
    triggers_.emplace(plan_, threads_, workload_ ? &*workload_ : nullptr, opener_, warnings);
    for (const int descriptor : triggers_->descriptors()) waits_.push_back({descriptor, POLLIN, 0});
  }
  output_.emplace(plan_, *events_, threads_, warnings);
  drain_.emplace(plan_, *events_, *output_);
  // Last, so that a refusal leaves an earlier recording alone.
  if (!settings.flight) {
    output_->open_file();
    return;
  }
  const FlightRecorder::Frame frame{[this](auto& writer) { output_->write_head(writer); },
                                    [this](auto& writer) { output_->write_end(writer); }};
  flight_.emplace(settings, layout_for(plan_, *events_), frame, warnings);
  output_->use_log(flight_->log());
  waits_.push_back({flight_->descriptor(), POLLIN, 0});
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

std::set<int32_t> Recorder::recorded_processes() const {
  std::set<int32_t> processes;
  if (settings_.is_cpu_wide()) {
    for (const int32_t process : list_ids("/proc")) processes.insert(process);
  } else if (settings_.attaches()) {
    for (const int32_t thread : threads_) {
      if (const auto process = process_of(thread)) processes.insert(*process);
    }
  }
  return processes;
}

void Recorder::write_processes() {
  processes_.merge(recorded_processes());
  processes_.merge(output_->take_processes());
  std::erase_if(processes_, [](int32_t process) { return !process_of(process); });
  for (const int32_t process : processes_) output_->write_process(process);
}

// At the start of each file.
void Recorder::write_existing() {
  if (plan_.records_kernel()) output_->write_kernel();
  if (settings_.follows_command() && switched_.added() == 0) {
    output_->write_name(workload_->pid(), workload_->pid(), "perf-exec");
  }
  write_processes();
  perfdata::Writer* writer = output_->writer();
  if (writer == nullptr) return;
  writer->write(perfdata::RecordType::kFinishedInit, 0, {});
  output_->repeat_ring_states();
  writer->commit();
  size_at_round_ = writer->size();
  if (const auto& switching = settings_.switch_output;
      switching && switching->period.count() != 0) {
    switch_at_ = Clock::now() + switching->period;
  }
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
  if (settings_.attaches() && (plan_.hardware != nullptr || settings_.snapshots)) {
    for (const int32_t process : processes_) {
      if (!mark_switches_.emplace_back(process).has_failed()) continue;
      warnings_.add(
          fmt::format("process {} has marks, but ptrace is not permitted to switch them "
                      "on: start it with BRANCHLINE_MARKS=1",
                      process));
    }
  }
  if (settings_.delay > 0) enable_at_ = Clock::now() + milliseconds(settings_.delay);
  if (workload_) workload_->start();
}

void Recorder::wait() {
  milliseconds timeout = settings_.path == "-" ? kPipeRound : kFileRound;
  for (const auto& time : {enable_at_, switch_at_}) {
    if (!time) continue;
    timeout =
        std::clamp(std::chrono::ceil<milliseconds>(*time - Clock::now()), milliseconds(0), timeout);
  }
  if (poll(waits_.data(), waits_.size(), static_cast<int>(timeout.count())) < 0) {
    if (errno == EINTR) return;
    throw system_error("cannot wait for events");
  }
  if (enable_at_ && Clock::now() >= *enable_at_) {
    enable_at_.reset();
    events_->set_enabled(true);
  }

  bool has_signals = false;
  while (const int signal = waits_[kSignals].revents != 0 ? signals_.next() : 0) {
    take_signal(signal);
    has_signals = true;
  }
  if (triggers_) take_snapshot(triggers_->poll());
  if (workload_ && (has_signals || triggers_) && workload_->status()) done_ = true;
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

void Recorder::take_signal(int signal) {
  if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP) done_ = true;
  if (signal != SIGUSR2) return;
  if (settings_.snapshots) take_snapshot({{Cause::kUser}});
  if (settings_.switch_output && settings_.switch_output->on_signal) switch_at_ = Clock::now();
}

void Recorder::obey(std::string_view command) {
  const std::string_view verb = command.substr(0, command.find(' '));
  const std::string_view name = trim(command.substr(verb.size()));
  if (verb == "enable" || verb == "disable") {
    if (!events_->set_enabled(verb == "enable", name)) {
      warnings_.add(fmt::format("--control: there is no event {}", name));
    }
  } else if (verb == "snapshot" && settings_.snapshots) {
    take_snapshot({{Cause::kUser}});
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

void Recorder::drain() {
  drain_->run();
  perfdata::Writer* writer = output_->writer();
  const bool empty = writer == nullptr || writer->size() == size_at_round_;
  output_->write_clocks();
  if (writer == nullptr) return flight_->advance(false);
  if (settings_.overwrite) {
    writer->commit();  // older samples are yet to come, so no round ends
  } else if (!std::exchange(last_round_was_empty_, empty) || !empty) {
    // One more round after the last records lets a reader of a pipe release them.
    writer->finish_round();
  }
  size_at_round_ = writer->size();
}

// Triggers that the recorder hears of at once have the same trace, so only crashes get a file each.
void Recorder::take_snapshot(std::vector<perfdata::Trigger> triggers) {
  if (triggers.empty()) return;
  drain_->take_snapshot();
  ++snapshots_;
  if (!flight_) return output_->writer()->commit();
  const bool has_crash =
      std::ranges::count(triggers, Cause::kCrash, &perfdata::Trigger::cause) != 0;
  for (perfdata::Trigger& trigger : triggers) {
    if (has_crash ? trigger.cause == Cause::kCrash : &trigger == triggers.data()) {
      flight_->keep(std::move(trigger));
    } else {
      flight_->pass_over(1);
    }
  }
}

void Recorder::limit_file() {
  if (flight_) return;
  const uint64_t size = output_->writer()->size();
  if (settings_.max_size != 0 && size >= settings_.max_size) {
    done_ = told_to_stop_ = reached_max_size_ = true;
    return;
  }
  const auto& switching = settings_.switch_output;
  // A file of nothing but its start is never too large.
  const bool is_full =
      switching && switching->size != 0 && size >= switching->size && !last_round_was_empty_;
  if (!is_full && !(switch_at_ && Clock::now() >= *switch_at_)) return;
  switch_at_.reset();
  close_file();
  output_->open_file();
  write_existing();
}

void Recorder::close_file() {
  drain_->take_newest_samples();
  if (settings_.tail_synthesize && !flight_) write_processes();
  output_->close();
  if (!settings_.switch_output) return;
  const std::string name = switched_.next_name();
  if (std::rename(settings_.path.c_str(), name.c_str()) != 0) {
    throw system_error(fmt::format("cannot rename {} to {}", settings_.path, name));
  }
  switched_.add(name);
  if (const auto& announce = settings_.switch_output->on_finished) announce(name);
}

void Recorder::take_last_snapshot() {
  take_snapshot(triggers_->finish());
  const int status = workload_ ? workload_->status().value_or(0) : 0;
  if (flight_ && settings_.flight->crash && settings_.follows_command() && WIFSIGNALED(status)) {
    take_snapshot({{.cause = Cause::kCrash, .signal = WTERMSIG(status), .pid = workload_->pid()}});
  } else if (settings_.snapshots->at_exit) {
    take_snapshot({{Cause::kEnd}});
  }
}

Outcome Recorder::run() {
  start();
  while (!done_) {
    wait();
    if (done_) break;
    drain();
    limit_file();
  }
  // Hardware hands over the last of its trace only when it is stopped.
  events_->set_enabled(false);
  mark_switches_.clear();
  if (triggers_) take_last_snapshot();
  drain();
  const std::optional<int> end = workload_ ? workload_->status() : std::nullopt;
  if (end && WIFSIGNALED(*end) && !flight_ && !told_to_stop_ && output_->totals().traced) {
    output_->write_death(workload_->pid(), WTERMSIG(*end));
  }
  close_file();

  Outcome outcome{.totals = output_->totals(), .reached_max_size = reached_max_size_};
  outcome.totals.snapshots = snapshots_;
  outcome.totals.deleted = switched_.deleted();
  if (flight_) static_cast<Kept&>(outcome.totals) = flight_->finish();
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
