#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "engine/opened_files.h"
#include "engine/trace_source.h"
#include "history/history.h"
#include "perfdata/recording.h"
#include "trace/timeline.h"

namespace branchline::engine {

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
  bool decode = true;
  bool ignore_time = false;
  bool trusts_timestamps = false;  // they are on perf's clock, even if the file does not say so
};

// An input, read once: its history is complete, and its trace is laid out in streams.
class Source {
 public:
  Source(const SourceOptions& options, Warnings& warnings);
  ~Source();

  const perfdata::Recording* recording() const { return recording_.get(); }  // null if raw
  const history::History& history() const { return history_; }
  const trace::Timeline& timeline() const { return timeline_; }
  const TraceSource* trace() const { return trace_ ? &*trace_ : nullptr; }
  perfdata::AuxtraceType trace_type() const;  // even if it is not decoded

  uint64_t record_count() const;
  uint64_t lost_samples() const;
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
  void open_raw(const SourceOptions& options);
  void open_trace(const SourceOptions& options, Warnings& warnings);

  std::unique_ptr<perfdata::Recording> recording_;
  std::unique_ptr<perfdata::Input> raw_;
  history::History history_;
  std::unique_ptr<Survey> survey_;
  trace::Timeline timeline_{history_};
  std::optional<TraceSource> trace_;
};

}  // namespace branchline::engine
