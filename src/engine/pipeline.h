#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "engine/merger.h"

namespace branchline::engine {

// More would only wait for the main thread, which takes each in turn.
constexpr unsigned kMostWindows = 24;

// What a command does with one window. The objects are used again for later windows.
class WindowJob {
 public:
  virtual ~WindowJob() = default;

  // In order, on the calling thread: advance whatever carries from window to window.
  virtual void prepare(const Window& window) = 0;
  // In any order, on any thread. No two calls at once have the same `worker`.
  virtual void process(const Window& window, unsigned worker) = 0;
  // In order, on the calling thread: write the result.
  virtual void finish() = 0;
};

struct Plan {
  trace::Request request;
  Selection selection;
  RecordFilter wants_record;
  unsigned jobs = 1;
  size_t chunk_size = 0;      // in bytes of trace; 0 to choose one
  size_t window_size = 8192;  // in steps
  // Process each window on the calling thread, before the next is prepared. Decoding stays
  // parallel.
  bool in_order = false;
  std::function<std::unique_ptr<WindowJob>()> make_job;
  std::function<void(std::optional<double> share_done)> on_progress;  // no share if it is live
  // Called when all windows are finished, while blocks and path tables still exist.
  std::function<void(TaskPool&)> on_end;

  // In bytes of trace: about how often a window starts with a cut. 0 for never.
  uint64_t cut_spacing = 0;
  // Called when all windows of a selection are finished, with the cut at its end. It may give
  // another, for which the decoders keep the code that they know.
  std::function<std::optional<Selection>(const Cut&)> select_next;

  // For a live source. This is called between stages, when all that has come has been finished and
  // no worker is busy; it has to call Source::read_more().
  std::function<void(const Statistics&)> read_more;
  bool drops_when_behind = false;
};

// Decodes, merges, and hands out the windows.
Statistics run_pipeline(const input::Source& source, symbols::ImageStore& images, const Plan& plan);

}  // namespace branchline::engine
