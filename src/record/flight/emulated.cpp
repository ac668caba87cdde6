#include "record/flight/emulated.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include "record/host.h"

namespace branchline::record {
namespace {

using Cause = perfdata::Trigger::Cause;

uint64_t size_to_keep(const Settings& settings) {
  constexpr uint64_t kDefault = 4 << 20;
  if (settings.snapshots->size != 0) return settings.snapshots->size;
  return settings.rings.aux != 0 ? settings.rings.aux * page_size() : kDefault;
}

}  // namespace

EmulatedFlight::EmulatedFlight(const Settings& settings, Warnings& warnings)
    : settings_(settings), warnings_(warnings), control_(settings.control) {
  if (settings.flight && !settings.flight->places.empty()) places_.emplace(settings.flight->places);
  if (keeps_crashes()) ends_.emplace();
}

void EmulatedFlight::open(Head head) {
  head_ = std::move(head);
  // A sink names its source only when that changes, and has the trace of threads whose clocks
  // differ.
  TraceLog::Layout layout{.events = head_.events,
                          .per_cpu = head_.per_cpu,
                          .size = size_to_keep(settings_),
                          .sync_distance = head_.sync_distance,
                          .unit = head_.has_sink ? 0 : sizeof(uint64_t),
                          .is_in_order = !(head_.has_sink && head_.per_cpu)};
  if (layout.size < head_.sync_distance) {
    warnings_.add(fmt::format("{} bytes of trace may hold no sync point: take {} or more",
                              layout.size, head_.sync_distance));
  }
  if (!settings_.flight) {
    log_.emplace(std::move(layout));
    writer_.emplace(settings_.path);
    return;
  }
  flight_.emplace(settings_, std::move(layout), FlightRecorder::Frame{head_.begin, head_.finish},
                  warnings_);
}

void EmulatedFlight::begin() {
  if (writer_) head_.begin(*writer_);
}

std::vector<emulate::Keeper::Place> EmulatedFlight::places_in(const emulate::Mapping& mapping) {
  std::vector<Place> found;
  if (!places_ || !mapping.is_elf) return found;
  for (const auto& [offset, name] : places_->in_file(mapping.path, mapping.source)) {
    if (offset - mapping.offset >= mapping.end - mapping.start) continue;
    found.push_back({mapping.start + offset - mapping.offset, &places_->names()[name]});
  }
  return found;
}

void EmulatedFlight::start_process(int32_t pid) {
  if (ends_) ends_->watch(pid);
}

std::optional<perfdata::Trigger> EmulatedFlight::end_process(int32_t pid, bool has_exited) {
  if (!ends_) return std::nullopt;
  const std::optional<int> status = ends_->take_status(pid);
  const int signal = status && WIFSIGNALED(*status) ? WTERMSIG(*status) : 0;
  if (status ? signal == 0 || !is_crash_of_child(signal) : has_exited) return std::nullopt;
  return perfdata::Trigger{.cause = Cause::kCrash, .signal = signal, .pid = pid};
}

bool EmulatedFlight::is_asked() {
  pollfd commands{control_.descriptor(), POLLIN, 0};
  if (commands.fd < 0 || poll(&commands, 1, 0) <= 0) return false;
  bool asked = false;
  for (const std::string& command : control_.read_commands()) {
    ++unanswered_;
    asked = asked || command == "snapshot";
    if (command == "snapshot" || command == "ping") continue;
    warnings_.add(
        fmt::format("--control: ignoring '{}'; emulation obeys snapshot and ping", command));
  }
  return asked;
}

void EmulatedFlight::keep(perfdata::Trigger trigger) {
  if (flight_) return flight_->keep(std::move(trigger));
  const TraceLog::Cut cut = log().now();
  TraceLog::Offsets from = log().window_before(cut, log().sync_before(cut.offsets));
  for (auto& [ring, offset] : from) {
    offset = std::max(offset, TraceLog::offset_in(written_.offsets, ring));
  }
  totals_.trace_bytes += log().write(*writer_, {from, cut, written_.sequence});
  writer_->commit();
  written_ = cut;
  ++totals_.snapshots;
}

void EmulatedFlight::advance() {
  flight_ ? flight_->advance(true) : log().tidy(nullptr);
  for (; unanswered_ != 0; --unanswered_) control_.acknowledge();
}

void EmulatedFlight::finish(int32_t pid, int wait_status) {
  if (keeps_crashes() && WIFSIGNALED(wait_status)) {
    keep({.cause = Cause::kCrash, .signal = WTERMSIG(wait_status), .pid = pid});
  } else if (settings_.snapshots->at_exit) {
    keep({.cause = Cause::kEnd});
  }
  if (places_) places_->warn_about_missing(warnings_, false);
  if (flight_) totals_ = flight_->finish();
  if (!writer_) return;
  head_.finish(*writer_);
  totals_.file_size = writer_->size();
}

}  // namespace branchline::record
