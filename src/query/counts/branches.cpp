#include "query/counts/branches.h"

#include <algorithm>
#include <array>
#include <memory>
#include <unordered_map>

#include "engine/pipeline.h"
#include "query/counts/path_totals.h"

namespace branchline::query::counts {
namespace {

using trace::Step;
namespace branch = isa::branch;

// Where a stream's last branch led. Address 0 if that is not known.
struct Arrival {
  uint64_t address = 0;
  isa::BranchFlags flags = 0;
  uint8_t marks = 0;
  uint64_t epoch = 0;
};

const trace::Event* error_in(const Step& step, const engine::Run& run) {
  if (step.kind != Step::Kind::kEvent) return nullptr;
  const trace::Event& event = run.batch->events[step.to];
  return event.kind == trace::Event::Kind::kError ? &event : nullptr;
}

bool breaks_off(const Step& step, const engine::Run& run) {
  return step.kind == Step::Kind::kPause || error_in(step, run) != nullptr;
}

// A mapping, reduced to what turns its addresses into offsets of the target.
struct Region {
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t bias = 0;
  bool is_target = false;
  const symbols::Image* image = nullptr;

  bool contains(uint64_t address) const { return address - start < size; }
  uint64_t offset_of(uint64_t address) const { return is_target ? address + bias : kOutside; }
};

constexpr isa::BranchFlags kRareFlags =
    branch::kAsync | branch::kAbort | branch::kInterrupt | branch::kTraceBegin | branch::kTraceEnd;

uint8_t mark_of(const Arrival& arrival) {
  return (arrival.flags & (branch::kReturn | branch::kTraceBegin)) != 0 ? BranchRange::kAfterReturn
                                                                        : 0;
}

bool may_call(isa::BranchFlags flags) { return (flags & (branch::kReturn | branch::kAsync)) == 0; }

void qualify(BranchRange& branch_range, const Step& step, const Arrival& arrival,
             bool ends_at_last) {
  const auto has = [&](isa::BranchFlags flags) { return (step.flags & flags) == flags; };
  const bool interrupts = has(branch::kAsync) || has(branch::kAbort) ||
                          (has(branch::kCall | branch::kInterrupt) && step.block == nullptr);
  const bool resumes = (has(branch::kTraceBegin) && (arrival.flags & branch::kAsync) != 0) ||
                       (has(branch::kReturn | branch::kInterrupt) && branch_range.from == kOutside);
  if (interrupts || resumes) branch_range.marks |= BranchRange::kInterruption;
  // Some trace ends at the last instruction that ran, even if that was the previous branch.
  if (interrupts && !(ends_at_last && has(branch::kTraceEnd)))
    branch_range.marks |= BranchRange::kCutShort;
  if ((arrival.marks & Step::kSuperseded) != 0) branch_range.start = kOutside;
  // A conditional branch that leaves an address filter has its target for a source, as in perf.
  if (has(branch::kTraceEnd | branch::kConditional) && step.from == step.to)
    branch_range.start = kOutside;
}

class Worker final : public trace::BranchRangeSink {
 public:
  Worker(Session& session, const BranchQuery& query)
      : session_(session), query_(query), trace_(*session.source().trace()) {}

  void take(const engine::Run& run, Arrival arrival) {
    const Filter& filter = session_.options().filter;
    if (!filter.keeps_thread(run.context->thread)) return;
    if (run.context->thread.memory.version != memory_.version) regions_ = {};
    memory_ = run.context->thread.memory;
    const bool ends_at_last = session_.source().format()->ends_at_last_instruction;
    const bool any_time = filter.times.empty() || trace_.timeless;
    const auto is_in_time = [&](const Step& step) {
      return any_time || filter.keeps_time(trace_.scale.to_nanoseconds(step.time));
    };

    Region here = region_of(arrival.address);
    for (const Step& step : run.steps) {
      if (step.kind != Step::Kind::kBranch) [[unlikely]] {
        const trace::Event* error = error_in(step, run);
        if (error != nullptr) note(*error);
        if (breaks_off(step, run)) {
          // The address of an endless loop is that of a branch's target.
          const bool ends_run = error == nullptr || error->error != trace::ErrorCode::kEndlessLoop;
          if (ends_run && is_in_time(step)) add_last_run(arrival, step.from, here);
          arrival = {};
        }
        if (step.kind == Step::Kind::kCounted) {
          arrival = {step.to, step.flags};
          here = region_of(arrival.address);
        }
        continue;
      }
      found.has_branches = true;
      BranchRange branch_range;
      branch_range.start = arrival.address - here.start <= step.from - here.start
                               ? here.offset_of(arrival.address)
                               : kOutside;
      if (!here.contains(step.from)) [[unlikely]] {
        here = region_of(step.from);
        branch_range.start = kOutside;
      }
      branch_range.from = here.offset_of(step.from);
      if (!here.contains(step.to)) [[unlikely]]
        here = region_of(step.to);
      branch_range.to = here.offset_of(step.to);
      branch_range.marks = mark_of(arrival);
      if ((step.flags & kRareFlags) != 0) [[unlikely]]
        qualify(branch_range, step, arrival, ends_at_last);
      arrival = {step.to, step.flags, step.marks};
      if (branch_range.from == kOutside && branch_range.to == kOutside) continue;
      if (!is_in_time(step)) continue;
      branch_ranges_.add(branch_range);
      if (query_.with_departures && branch_range.to == kOutside && here.image != nullptr &&
          may_call(step.flags)) {
        ++found.departures[{branch_range.from, here.image, step.to + here.bias}];
      }
    }
  }

  void add_range(const trace::Block& first, const trace::Block& last, bool after_return,
                 uint64_t count) override {
    if (!is_in_target(last)) return;
    counts.add_range({first.offset, last.offset + last.last_offset, count},
                     after_return ? BranchRange::kAfterReturn : 0);
  }

  void add_branch(const trace::Block& source, const trace::Block& target, uint64_t count) override {
    const uint64_t from = is_in_target(source) ? source.offset + source.last_offset : kOutside;
    const uint64_t to = is_in_target(target) ? target.offset : kOutside;
    if (from != kOutside || to != kOutside) counts.add_branch({from, to, count});
    if (query_.with_departures && from != kOutside && to == kOutside && may_call(source.flags)) {
      found.departures[{from, &target.image(), target.offset}] += count;
    }
  }

  bool has_counts() const { return !branch_ranges_.empty() || !counts.empty(); }

  void finish() {
    counts.add(branch_ranges_);
    counts.sort();
  }

  BranchCounts counts;
  Branches found;  // but for the counts

 private:
  bool is_in_target(const trace::Block& block) {
    if (block.region != last_region_) {
      last_region_ = block.region;
      last_region_is_target_ = is_target(block.image());
    }
    return last_region_is_target_;
  }

  // What ran between the last branch and `end`, where trace broke off.
  void add_last_run(const Arrival& arrival, uint64_t end, const Region& here) {
    if (!here.is_target || !here.contains(arrival.address)) return;
    if (end <= arrival.address || !here.contains(end - 1)) return;
    branch_ranges_.add({here.offset_of(arrival.address), here.offset_of(end), kOutside,
                        static_cast<uint8_t>(mark_of(arrival) | BranchRange::kCutShort |
                                             BranchRange::kInterruption)});
  }

  void note(const trace::Event& error) {
    if (error.unreadable == nullptr) return;
    found.unreadable.insert(error.unreadable);
    found.images.insert(error.unreadable);
  }

  Region region_of(uint64_t address) {
    if (address == 0) return {.size = 1};
    for (const Region& region : regions_) {
      if (region.contains(address)) return region;
    }
    const history::Mapping mapping =
        address >= trace_.kernel_start ? memory_.find_kernel(address) : memory_.find_user(address);
    if (mapping.file == nullptr) return {address, 1};
    const symbols::Image& image = session_.images().image(*mapping.file);
    Region region{mapping.start, mapping.end - mapping.start};
    region.is_target = is_target(image);
    region.image = &image;
    region.bias = image.offset_of(mapping, address) - address;
    return regions_[next_region_++ % regions_.size()] = region;
  }

  bool is_target(const symbols::Image& image) {
    const auto [verdict, is_new] = verdicts_.try_emplace(&image);
    if (is_new) {
      verdict->second = query_.is_target(image);
      found.images.insert(&image);
    }
    return verdict->second;
  }

  Session& session_;
  const BranchQuery& query_;
  const input::TraceSource& trace_;
  history::Memory memory_;
  std::array<Region, 8> regions_{};  // the last that were looked up in `memory_`
  size_t next_region_ = 0;
  std::unordered_map<const symbols::Image*, bool> verdicts_;
  BranchRangeTable branch_ranges_;  // of the steps
  const trace::Region* last_region_ = nullptr;
  bool last_region_is_target_ = false;
};

// A worker that has counted nothing gets no task, which would start a thread.
BranchCounts add_up(const std::vector<std::unique_ptr<Worker>>& workers, const PathTotals& paths,
                    TaskPool& pool) {
  const std::vector<PathTotals::Part> parts = paths.parts();
  size_t all_paths = 0;
  for (const PathTotals::Part& part : parts) all_paths += part.totals.size();
  pool.for_each(parts.size(), [&](size_t index, unsigned worker) {
    workers[worker]->counts.reserve(all_paths / workers.size());
    parts[index].table->spell_out(parts[index].first, parts[index].totals, *workers[worker]);
  });
  std::vector<Worker*> busy;
  for (const auto& worker : workers) {
    if (worker->has_counts()) busy.push_back(worker.get());
  }
  pool.for_each(busy.size(), [&](size_t index, unsigned) { busy[index]->finish(); });
  for (size_t apart = 1; apart < busy.size(); apart *= 2) {
    pool.for_each((busy.size() + apart - 1) / (2 * apart), [&](size_t pair, unsigned) {
      const size_t first = 2 * apart * pair;
      busy[first]->counts.add(std::move(busy[first + apart]->counts));
    });
  }
  return busy.empty() ? BranchCounts() : std::move(busy[0]->counts);
}

// All that carries from window to window is where each stream's last branch led.
class Job final : public engine::WindowJob {
 public:
  Job(std::vector<std::unique_ptr<Worker>>& workers, std::vector<Arrival>& streams,
      PathTotals& paths)
      : workers_(workers), streams_(streams), paths_(paths) {}

  void prepare(const engine::Window& window) override {
    arrivals_.clear();
    for (const auto& item : window.items) {
      const auto& run = std::get<engine::Run>(item);
      Arrival& last = streams_[run.stream];
      if (last.epoch != run.context->epoch) last = {.epoch = run.context->epoch};
      arrivals_.push_back(last);
      for (auto step = run.steps.rbegin(); step != run.steps.rend(); ++step) {
        const bool is_branch =
            step->kind == Step::Kind::kBranch || step->kind == Step::Kind::kCounted;
        if (!is_branch && !breaks_off(*step, run)) continue;
        last = {is_branch ? step->to : 0, step->flags, step->marks, last.epoch};
        break;
      }
    }
  }

  void process(const engine::Window& window, unsigned worker) override {
    for (size_t i = 0; i < window.items.size(); ++i) {
      const auto& run = std::get<engine::Run>(window.items[i]);
      workers_[worker]->take(run, arrivals_[i]);
      if (run.steps.back().kind == Step::Kind::kHits) paths_.add(*run.batch);
    }
  }

  void finish() override {}

 private:
  std::vector<std::unique_ptr<Worker>>& workers_;
  std::vector<Arrival>& streams_;
  PathTotals& paths_;
  std::vector<Arrival> arrivals_;  // before each run
};

}  // namespace

Branches count_branches(Session& session, const BranchQuery& query) {
  constexpr size_t kStepsPerWindow = 1 << 15;
  const SessionOptions& options = session.options();
  std::vector<std::unique_ptr<Worker>> workers(options.jobs);
  for (auto& worker : workers) worker = std::make_unique<Worker>(session, query);
  std::vector<Arrival> streams(session.source().trace()->streams.size());

  PathTotals paths;
  const Filter& filter = options.filter;
  const bool takes_all =
      filter.times.empty() && filter.pids.empty() && filter.tids.empty() && filter.comms.empty();

  Branches all;
  all.statistics = engine::run_pipeline(
      session.source(), session.images(),
      {.request = {.depth = trace::Depth::kBranches, .adds_up_branches = takes_all},
       .selection = selection_for(options.filter, *session.source().trace()),
       .jobs = options.jobs,
       .chunk_size = options.chunk_size,
       .window_size = kStepsPerWindow,
       .make_job = [&] { return std::make_unique<Job>(workers, streams, paths); },
       .on_progress = options.on_progress,
       .on_end = [&](TaskPool& pool) { all.counts = add_up(workers, paths, pool); }});

  for (const auto& worker : workers) {
    Branches& found = worker->found;
    all.has_branches = all.has_branches || found.has_branches;
    all.images.merge(found.images);
    all.unreadable.merge(found.unreadable);
    for (const auto& [branch, count] : found.departures) all.departures[branch] += count;
  }
  return all;
}

}  // namespace branchline::query::counts
