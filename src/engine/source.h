#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "code/image.h"
#include "engine/opened_files.h"
#include "engine/recorded_losses.h"
#include "engine/trace_source.h"
#include "history/history.h"
#include "perfdata/recording.h"
#include "trace/timeline.h"

namespace branchline::engine {

struct CoreSight;
struct Survey;

// Code for a bare stream of trace.
struct RawImage {
  std::string path;
  // Of the first byte that is loaded. An ELF file that is not position-independent needs none.
  std::optional<uint64_t> address;
  // If given, the file is taken as it is from this offset on, whatever its format.
  std::optional<uint64_t> file_offset;
};

struct SourceOptions {
  std::string path = "perf.data";
  bool raw = false;  // `path` is a bare stream of Intel PT
  std::vector<RawImage> images;
  std::string cpuid;  // for a bare stream
  bool live = false;  // start on a pipe before it has ended
  bool decode = true;
  unsigned jobs = 1;
  bool ignore_time = false;
  bool trusts_timestamps = false;  // they are on perf's clock, even if the file does not say so
  code::ImageOptions search;       // for code that the history itself needs: JIT dumps and kcore
};

// An input, read once: its history is complete, and its trace is laid out in streams.
class Source {
 public:
  Source(const SourceOptions& options, Warnings& warnings);
  ~Source();

  const perfdata::Recording* recording() const {
    return recording_.get();
  }  // null if not perf.data
  const history::History& history() const { return history_; }
  // SourceOptions::search, with the archive if the input is one.
  const code::ImageOptions& search() const { return search_; }
  const trace::Timeline& timeline() const { return timeline_; }
  const TraceSource* trace() const { return trace_ ? &*trace_ : nullptr; }
  perfdata::AuxtraceType trace_type() const;  // even if it is not decoded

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
  // Whether any record is a sample, or tells of an error or of lost trace.
  bool has_reports() const;

  // How often perf would report that a file is missing, if it first needed it at `time`.
  int errors_for_missing(const code::Image& image, uint64_t time, code::ImageStore& images) const;

  Bytes raw_trace() const { return raw_ ? raw_->bytes() : Bytes(); }
  // Appends a line for each packet of a buffer. `flush` is called whenever `out` has grown large,
  // and empties it.
  void list_packets(Bytes trace, std::string& out, const std::function<void()>& flush) const;

  // Lets the system take back the memory behind trace that has been decoded.
  void release(Bytes bytes) const;

 private:
  void extend_timeline();
  void open_raw(const SourceOptions& options);
  void open_trace(const SourceOptions& options, Warnings& warnings);

  std::unique_ptr<perfdata::Recording> recording_;
  std::unique_ptr<perfdata::Input> raw_;
  code::ImageOptions search_;
  history::History history_;
  std::unique_ptr<Survey> survey_;
  std::unique_ptr<CoreSight> coresight_;
  trace::Timeline timeline_{history_};
  std::optional<TraceSource> trace_;
};

}  // namespace branchline::engine
