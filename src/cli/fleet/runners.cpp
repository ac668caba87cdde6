#include "cli/fleet/runners.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <mutex>

#include "base/error.h"
#include "base/own_program.h"
#include "base/task_pool.h"
#include "base/write_all.h"
#include "cli/child.h"
#include "cli/fleet/task.h"
#include "cli/python.h"
#include "cli/terminal.h"

namespace branchline::cli::fleet {
namespace {

using query::fleet::Recording;
using query::fleet::Total;

uint64_t bytes_in(std::span<const Recording> recordings) {
  uint64_t bytes = 0;
  for (const Recording& recording : recordings) bytes += recording.size;
  return bytes;
}

std::string output_of_task(std::string_view input) {
  Pipe in;
  Pipe out;
  const pid_t child = spawn(own_program(), {own_program(), std::string(kTaskOption)},
                            in.reading.get(), out.writing.get());
  if (child < 0) throw system_error("cannot start a task");
  in.reading = Descriptor();
  out.writing = Descriptor();
  // A task reads all before it writes. If it stops reading, its status tells why.
  static_cast<void>(write_all(in.writing.get(), input));
  in.writing = Descriptor();
  std::string output = read_from(out.reading.get());
  if (const std::string failure = failure_of(child); !failure.empty()) {
    throw Error("a task ended with {}", failure);
  }
  return output;
}

// python/branchline/_dask.py describes what passes between us.
void append_number(std::string& out, uint64_t number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_sized(std::string& out, std::string_view bytes) {
  append_number(out, bytes.size());
  out += bytes;
}

}  // namespace

Outcome run_here(const Request& request, std::span<const Recording> recordings) {
  const unsigned cores = request.session_options().jobs;
  const auto batches = in_batches(recordings, cores);
  TaskPool pool(std::min<size_t>(cores, batches.size()));
  // A few large recordings would otherwise leave most cores idle.
  const auto jobs_for = [&, all = bytes_in(recordings) + 1](std::span<const Recording> batch) {
    return std::max<unsigned>(cores / pool.workers(), cores * bytes_in(batch) / all);
  };
  std::vector<Total> totals(pool.workers());
  std::atomic<bool> has_failed = false;
  std::mutex progress;
  size_t done = 0;
  std::signal(SIGCHLD, SIG_DFL);  // ignoring it would lose the tasks' statuses
  pool.for_each(batches.size(), [&](size_t batch, unsigned worker) {
    if (has_failed) return;
    try {
      totals[worker].add_packed(
          output_of_task(task_input(request, jobs_for(batches[batch]), batches[batch])));
    } catch (...) {
      has_failed = true;
      throw;
    }
    const std::lock_guard lock(progress);
    show_progress(static_cast<double>(++done) / static_cast<double>(batches.size()));
  });
  while (totals.size() > 1) {
    const size_t kept = (totals.size() + 1) / 2;
    pool.for_each(totals.size() - kept, [&](size_t index, unsigned /*worker*/) {
      totals[index].add(std::move(totals[kept + index]));
    });
    totals.resize(kept);
  }
  hide_progress();
  return {std::move(totals[0]), batches.size()};
}

Outcome run_on_dask(const Request& request, std::span<const Recording> recordings) {
  require_python_module("distributed", "--scheduler");
  Pipe in;
  Pipe out;
  PythonProcess client("branchline._dask",
                       {request.scheduler, own_program(), std::string(kTaskOption)},
                       in.reading.get(), out.writing.get());
  in.reading = Descriptor();
  out.writing = Descriptor();

  Outcome outcome;
  const std::string threads = read_from(out.reading.get(), sizeof(uint64_t));
  if (threads.size() == sizeof(uint64_t)) {
    const unsigned jobs = request.has("jobs") ? request.session_options().jobs : 1;
    const auto batches =
        in_batches(recordings, load<uint64_t>(reinterpret_cast<const uint8_t*>(threads.data())));
    std::string plan;
    append_sized(plan, task_input(request, jobs, {}));
    append_number(plan, outcome.tasks = batches.size());
    for (const auto batch : batches) append_sized(plan, task_input(request, jobs, batch));
    static_cast<void>(write_all(in.writing.get(), plan));  // its status tells of a failure
  }
  const std::string totals = read_from(out.reading.get());
  if (client.wait() != 0) throw Error("the run on {} has failed", request.scheduler);
  outcome.total.add_packed(totals);
  return outcome;
}

}  // namespace branchline::cli::fleet
