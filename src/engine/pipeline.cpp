#include "engine/pipeline.h"

#include <algorithm>
#include <deque>

namespace branchline::engine {
namespace {

constexpr size_t kBorrowedWindows = 16;  // of a PageTracker

class Pipeline {
 public:
  Pipeline(const input::Source& source, symbols::ImageStore& images, const Plan& plan)
      : source_(source),
        plan_(plan),
        pool_(std::make_unique<TaskPool>(plan.jobs)),
        decoders_(source, images, plan.request, plan.jobs) {}

  // The workers must stop before what they work on goes away.
  ~Pipeline() { pool_.reset(); }

  Statistics run() {
    Statistics statistics = run_selection(plan_.selection);
    while (plan_.select_next) {
      const std::optional<Selection> next = plan_.select_next(merger_->last_cut());
      if (!next) break;
      statistics.add_work(run_selection(*next));
    }
    if (plan_.on_end) plan_.on_end(*pool_);
    return statistics;
  }

 private:
  struct Slot {
    unsigned number;
    Window window;
    std::unique_ptr<WindowJob> job;
    TaskPool::Handle task;
  };

  const Statistics& run_selection(const Selection& selection) {
    const bool finds_restarts = plan_.cut_spacing != 0 || plan_.select_next;
    chunks_.emplace(source_, selection, plan_.chunk_size, finds_restarts, decoders_, *pool_);
    merger_.emplace(source_, *chunks_, plan_.wants_record, selection,
                    plan_.request.progress && !source_.trace()->timeless, plan_.cut_spacing);
    for (run_stage(); source_.is_growing(); run_stage()) {
      source_.discard_before(chunks_->pause(), merger_->record_offset());
      plan_.read_more(chunks_->statistics());
    }
    return chunks_->statistics();
  }

  void run_stage() {
    chunks_->resume(plan_.drops_when_behind && source_.is_behind());
    merger_->resume();
    const size_t most_in_flight = std::min(3 * plan_.jobs, kMostWindows);
    do {
      while (!in_flight_.empty() &&
             (in_flight_.size() >= most_in_flight || is_done(*in_flight_.front()))) {
        finish_oldest();
      }
      if (plan_.on_progress) plan_.on_progress(share_done());
    } while (start_next());
    while (!in_flight_.empty()) finish_oldest();
    for (const auto& slot : spare_) clear(slot->window);
  }

  bool start_next() {
    if (spare_.empty()) {
      const auto number = static_cast<unsigned>(in_flight_.size());
      spare_.push_back(std::make_unique<Slot>(Slot{.number = number, .job = plan_.make_job()}));
    }
    Slot& slot = *spare_.back();
    if (!merger_->fill(slot.window, plan_.window_size)) return false;
    in_flight_.push_back(std::move(spare_.back()));
    spare_.pop_back();
    slot.job->prepare(slot.window);
    if (plan_.in_order) {
      slot.job->process(slot.window, 0);
    } else {
      // Commands keep large caches for each worker, and need no more than can be in use at once.
      slot.task = pool_->submit([&slot, by_slot = plan_.jobs > kMostWindows](unsigned worker) {
        slot.job->process(slot.window, by_slot ? slot.number : worker);
      });
    }
    return true;
  }

  bool is_done(const Slot& slot) { return !slot.task || pool_->is_done(slot.task); }

  void finish_oldest() {
    Slot& slot = *in_flight_.front();
    if (slot.task) pool_->wait(slot.task);
    slot.job->finish();
    clear(slot.window);
    spare_.push_back(std::move(in_flight_.front()));
    in_flight_.pop_front();
  }

  void clear(Window& window) {
    for (auto& batch : window.spent) chunks_->recycle(std::move(batch));
    window.spent.clear();
    window.cut.reset();
    window.items.clear();
    window.records.clear();
    // A worker may have brought back pages that the cursor had given up.
    if (!window.borrowed.empty() && !pages_) pages_.emplace(*source_.recording(), kBorrowedWindows);
    for (const Bytes record : window.borrowed) pages_->touch(record);
    window.borrowed.clear();
  }

  std::optional<double> share_done() const {
    if (source_.is_growing()) return std::nullopt;
    const Statistics& statistics = chunks_->statistics();
    const bool by_trace = statistics.trace_bytes != 0;
    return static_cast<double>(by_trace ? statistics.decoded_bytes : merger_->records_read()) /
           static_cast<double>(by_trace ? statistics.trace_bytes : source_.record_count());
  }

  const input::Source& source_;
  const Plan& plan_;
  std::unique_ptr<TaskPool> pool_;
  Decoders decoders_;
  std::optional<Chunks> chunks_;
  std::optional<Merger> merger_;
  std::optional<perfdata::PageTracker> pages_;
  std::deque<std::unique_ptr<Slot>> in_flight_;
  std::vector<std::unique_ptr<Slot>> spare_;
};

}  // namespace

Statistics run_pipeline(const input::Source& source, symbols::ImageStore& images,
                        const Plan& plan) {
  return Pipeline(source, images, plan).run();
}

}  // namespace branchline::engine
