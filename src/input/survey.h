#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "history/history.h"
#include "input/format.h"
#include "input/recorded_losses.h"
#include "perfdata/cursor.h"
#include "perfdata/excerpt_notes.h"
#include "perfdata/format.h"
#include "perfdata/recording.h"
#include "perfdata/records.h"
#include "symbols/image.h"
#include "trace/stream.h"

namespace branchline::input {

class JitCode;
class KernelCode;
class SwitchIndex;

// What a first reading of a recording finds out about its trace. It fills the history as it goes.
struct Survey {
  // `time` is the latest that any record has had so far, in nanoseconds; 0 before the first.
  // A record that was overtaken in a live pipe has its own.
  struct Instant {
    uint64_t time = 0;
    history::Moment moment = 0;  // before the record
  };

  struct Buffer {
    Bytes bytes;
    uint64_t reference = 0;  // from an AUXTRACE record
    uint64_t number = 0;     // among all buffers
    // Only for the trace in an AUX sample.
    std::optional<Instant> sampled;
    trace::ThreadId sampled_thread;
    uint64_t offset = 0;  // in its ring
  };

  // An AUX record: what the hardware wrote in one go.
  struct Fragment {
    perfdata::Aux aux;
    Instant instant;
    int32_t cpu;
    trace::ThreadId thread;
  };

  // The buffers of one ring.
  struct Queue {
    int32_t cpu = -1;
    int32_t tid = -1;
    std::vector<Buffer> buffers;
  };

  struct ThreadChange {
    enum class Kind : uint8_t { kTraceStart, kSwitchIn, kSwitchOut, kTracepoint };

    Instant instant;
    Kind kind;
    trace::ThreadId thread;  // the one that runs next
  };

  struct TraceInfo {
    perfdata::AuxtraceType type;
    const Format* format;  // null if none has that type
    std::vector<uint64_t> words;
    uint64_t offset;  // of its record
  };

  // `index` is null, or takes the switch records. Routine AUX records are then left out too.
  Survey(const perfdata::Recording& recording, Formats formats, history::History& history,
         const files::ImageOptions& search, std::unique_ptr<SwitchIndex> index,
         RecordObserver on_record);
  ~Survey();
  // Reads what a live recording has gained.
  void catch_up();

  // Whether a record has a moment of its own. Those that an index may leave out have none.
  bool counts(const perfdata::Record& record) const;

  std::unique_ptr<SwitchIndex> switch_index;
  std::optional<TraceInfo> info;
  std::map<uint32_t, Queue> queues;
  std::vector<Fragment> fragments;
  std::vector<std::pair<int32_t, uint64_t>> hardware_ids;  // of AUX_OUTPUT_HW_ID records, by CPU
  std::optional<perfdata::TimeConv> time_conversion;
  std::map<int32_t, std::vector<ThreadChange>> thread_changes;  // by CPU; not the index's
  std::map<int32_t, history::Moment> exits;                     // the first of each tid
  std::vector<Instant> sideband;  // the records that may have changed the history
  std::optional<perfdata::WindowNote> window;
  RecordedLosses losses;
  uint64_t kernel_text = 0;  // where the kernel is mapped
  // When the round before the last began. Trace from before then has surely come and is sealed.
  uint64_t settled_time = 0;
  uint64_t record_count = 0;
  uint64_t lost_samples = 0;
  bool has_reports = false;  // samples, or records of errors and lost trace

 private:
  void add(const perfdata::Record& record, const perfdata::Sample& sample, Instant instant);
  void add_uncounted(const perfdata::Record& record, const perfdata::Sample& sample);
  void add_thread_change(const perfdata::Record& record, int32_t cpu, ThreadChange change);
  void add_sample(const perfdata::Record& record, const perfdata::Sample& sample, Instant instant);
  bool traces_kernel() const;
  void add_buffer(uint32_t index, int32_t cpu, int32_t tid, Buffer buffer);

  const perfdata::Recording& recording_;
  Formats formats_;
  history::History& history_;
  RecordObserver on_record_;
  perfdata::OrderedCursor cursor_;
  Instant now_;
  std::unique_ptr<JitCode> jit_code_;
  std::unique_ptr<KernelCode> kernel_code_;
  uint64_t round_time_ = 0;
  std::map<uint64_t, perfdata::IdIndexEntry> rings_;  // by sample id
  std::deque<std::vector<uint8_t>> copies_;           // of trace that was compressed
  std::optional<size_t> next_pid_offset_;             // in a sched_switch sample
  uint64_t buffer_count_ = 0;
};

// The event of the PMU that the trace's description names. Throws Error, which names `hardware`.
const perfdata::Event& traced_event(const perfdata::Recording& recording, const Survey& survey,
                                    uint64_t pmu_type, std::string_view hardware);

// Whether a record says that trace was lost.
bool reports_lost_trace(const perfdata::Record& record);

}  // namespace branchline::input
