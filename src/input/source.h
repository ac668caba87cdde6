#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/warnings.h"
#include "history/history.h"
#include "input/format.h"
#include "input/recorded_losses.h"
#include "perfdata/excerpt_notes.h"
#include "perfdata/recording.h"
#include "symbols/image.h"
#include "trace/timeline.h"

namespace branchline::input {

struct Survey;

// An input, read once: its history is complete, and its trace is laid out in streams.
class Source {
 public:
  Source(const SourceOptions& options, Formats formats, Warnings& warnings);
  ~Source();

  // Null if the input is not a perf.data.
  const perfdata::Recording* recording() const { return recording_.get(); }
  const history::History& history() const { return history_; }
  // SourceOptions::search, with the archive if the input is one.
  const files::ImageOptions& search() const { return search_; }
  const trace::Timeline& timeline() const { return timeline_; }
  // Null unless there is trace to decode.
  const TraceSource* trace() const { return found_.source ? &*found_.source : nullptr; }
  // These two hold even if the trace is not decoded. The format is null if it is unknown.
  bool has_trace() const;
  const Format* format() const { return format_; }

  // For a live recording, which is decoded in stages. Nothing else may use the source while it
  // reads more.
  bool is_growing() const { return recording_ && recording_->inflow() != nullptr; }
  void read_more(bool to_end = false);
  // Whether what was read last had been waiting for long.
  bool is_behind() const { return is_growing() && recording_->inflow()->is_behind(); }
  // Where the part of a stream ends for which all records have come.
  trace::Position sealed_end(const trace::Stream& stream) const;
  // In ticks. No trace from before then is still to come.
  uint64_t settled_time() const;
  // Nothing before these is needed again: a byte of trace, and a record's offset.
  void discard_before(const uint8_t* trace, uint64_t record) const;

  // The first moment at which a record is in force, given that of the record before it.
  history::Moment moment_after(history::Moment previous, const perfdata::Record& record) const;
  uint64_t record_count() const;
  uint64_t lost_samples() const;
  const RecordedLosses* recorded_losses() const;  // null if not perf.data
  // Nothing unless the recording is a part that `archive --time` has cut out.
  std::optional<perfdata::WindowNote> window() const;
  // Whether any record is a sample, or tells of an error or of lost trace.
  bool has_reports() const;

  Bytes raw_trace() const { return found_.bare_stream; }
  // Appends a line for each packet of a buffer. `flush` is called whenever `out` has grown large,
  // and empties it.
  void list_packets(Bytes trace, std::string& out, const std::function<void()>& flush) const;

  // Lets the system take back the memory behind trace that has been decoded.
  void release(Bytes bytes) const;

 private:
  void extend_timeline();
  bool open_standalone(const SourceOptions& options, Formats formats, Warnings& warnings);
  void open_recording(const SourceOptions& options, Formats formats, Warnings& warnings);

  std::unique_ptr<perfdata::Recording> recording_;
  files::ImageOptions search_;
  history::History history_;
  std::unique_ptr<Survey> survey_;
  trace::Timeline timeline_{history_};
  const Format* format_ = nullptr;
  FoundTrace found_;
};

}  // namespace branchline::input
