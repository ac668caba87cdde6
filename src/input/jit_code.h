#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/contents.h"
#include "input/jit_clock.h"
#include "input/survey.h"
#include "perfdata/clock_reading.h"
#include "perfdata/jitdump.h"
#include "symbols/image.h"

namespace branchline::input {

// Finds the jitdumps that a recording names, and puts their functions into the history between its
// records. It owns their bytes.
class JitCode {
 public:
  // Each change to the history takes a moment from `now`, and is added to `changes`.
  JitCode(const perfdata::Recording& recording, const files::ImageOptions& search,
          history::History& history, Survey::Instant& now, std::vector<Survey::Instant>& changes);

  // Call these around each record's own effect on the history.
  void before(const perfdata::Record& record, const perfdata::Sample& sample);
  void after(const perfdata::Record& record);

  // For a live recording: takes in what the dumps have gained.
  void read_more();
  // Trace may go on after the last record.
  void finish();

 private:
  struct Load {
    uint64_t stamp;
    history::Mapping mapping;
  };
  struct Dump {
    std::string path;
    uint64_t mapped;  // when
    perfdata::JitDump header;
    uint64_t bytes_read = 0;
    std::vector<Load> loads;  // by stamp
    size_t loaded = 0;
  };

  std::shared_ptr<const Contents> find(const std::string& path, int32_t pid) const;
  void read(int32_t pid, Dump& dump);
  void take_reading(const perfdata::ClockReading& reading);
  std::optional<uint64_t> next_time(const Dump& dump) const;
  void schedule();
  void load_until(uint64_t time);
  void load_stamped(int32_t pid, Dump& dump, uint64_t last_stamp);
  void end_process(int32_t pid);

  const perfdata::Recording& recording_;
  const files::ImageOptions& search_;
  history::History& history_;
  Survey::Instant& now_;
  std::vector<Survey::Instant>& changes_;
  JitClock clock_;
  bool is_simulated_ = false;           // so only checkpoints load functions
  std::multimap<int32_t, Dump> dumps_;  // by pid
  // The time of each dump's next load. Equal times keep the order in which they were added.
  std::multimap<uint64_t, std::pair<const int32_t, Dump>*> due_;
  std::vector<std::shared_ptr<const Contents>> contents_;
};

}  // namespace branchline::input
