#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/chunks.h"
#include "input/source.h"
#include "query/filter.h"
#include "symbols/image.h"

namespace branchline::query {

struct SessionOptions {
  input::SourceOptions source;
  files::ImageOptions images;
  Filter filter;
  std::vector<std::string> times;  // these become the filter's, once the recording is open
  unsigned jobs = 1;
  bool uses_index = true;  // if not, none is read or left in the cache
  size_t chunk_size = 0;   // 0 to choose one
  std::function<void(std::optional<double> share_done)> on_progress;
};

// The part of the trace that has to be decoded for what a filter keeps. It refers to both.
engine::Selection selection_for(const Filter& filter, const input::TraceSource& source);

// An open input, with the code that it ran and the part of it that is wanted. Every query starts
// from one.
class Session {
 public:
  // Throws UsageError for a filter that the recording has no facts for.
  Session(SessionOptions options, Warnings& warnings);

  const input::Source& source() const { return source_; }
  const perfdata::Recording* recording() const { return source_.recording(); }  // null if raw
  symbols::ImageStore& images() { return images_; }
  Warnings& warnings() const { return warnings_; }
  uint64_t kernel_start() const {
    return source_.trace() != nullptr ? source_.trace()->kernel_start : uint64_t{1} << 63;
  }
  const SessionOptions& options() const { return options_; }
  // For a live recording, between two stages of a run.
  void read_more() { source_.read_more(); }
  // After any kind of run: says what is missing from its results. `lists_errors` leaves out what
  // those show as errors.
  void warn_about_losses(const engine::Statistics& statistics, bool lists_errors = false) const;

 private:
  SessionOptions options_;
  Warnings& warnings_;
  input::Source source_;
  symbols::ImageStore images_;
};

}  // namespace branchline::query
