#pragma once

#include <cstdint>
#include <optional>

#include "base/warnings.h"
#include "emulate/keeper.h"
#include "record/flight/flight_recorder.h"
#include "record/flight/places.h"
#include "record/flight/process_ends.h"
#include "record/requests.h"
#include "record/settings.h"

namespace branchline::record {

// Snapshots and triggers for an emulated program. Without triggers, all snapshots go to one file.
class EmulatedFlight final : public emulate::Keeper {
 public:
  EmulatedFlight(const Settings& settings, Warnings& warnings);

  void open(Head head) override;
  void begin() override;
  void add_records(Bytes records) override { log().add_records(records); }
  void add_trace(const perfdata::Auxtrace& place, Bytes trace) override {
    log().add_trace(place, trace);
  }
  std::vector<Place> places_in(const emulate::Mapping& mapping) override;
  void start_process(int32_t pid) override;
  std::optional<perfdata::Trigger> end_process(int32_t pid, bool has_exited) override;
  bool is_asked() override;
  void keep(perfdata::Trigger trigger) override;
  void advance() override;
  void finish(int32_t pid, int wait_status) override;

  const Kept& totals() const { return totals_; }

 private:
  TraceLog& log() { return flight_ ? flight_->log() : *log_; }
  bool keeps_crashes() const { return settings_.flight && settings_.flight->crash; }

  const Settings& settings_;
  Warnings& warnings_;
  Control control_;
  unsigned unanswered_ = 0;  // control commands
  Head head_;
  std::optional<Places> places_;
  std::optional<ProcessEnds> ends_;
  std::optional<FlightRecorder> flight_;
  Kept totals_;

  // Without triggers.
  std::optional<TraceLog> log_;
  std::optional<perfdata::Writer> writer_;
  TraceLog::Cut written_;
};

}  // namespace branchline::record
