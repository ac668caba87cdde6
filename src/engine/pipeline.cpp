#include "engine/pipeline.h"

#include <deque>

namespace branchline::engine {
namespace {

class Pipeline {
 public:
  Pipeline(const Source& source, code::ImageStore& images, const Plan& plan)
      : source_(source),
        plan_(plan),
        pool_(std::make_unique<TaskPool>(plan.jobs)),
        decoders_(source, images, plan.request, plan.jobs),
        chunks_(source, plan.selection, plan.chunk_size, decoders_, *pool_),
        merger_(source, chunks_, plan.wants_record, plan.selection.end) {}

  // The workers must stop before what they work on goes away.
  ~Pipeline() { pool_.reset(); }

  Statistics run() {
    const size_t most_in_flight = 3 * plan_.jobs;
    while (start_next()) {
      while (!in_flight_.empty() &&
             (in_flight_.size() >= most_in_flight || is_done(*in_flight_.front()))) {
        finish_oldest();
      }
      if (plan_.on_progress) plan_.on_progress(share_done());
    }
    while (!in_flight_.empty()) finish_oldest();
    return chunks_.statistics();
  }

 private:
  struct Slot {
    Window window;
    std::unique_ptr<WindowJob> job;
    TaskPool::Handle task;
  };

  bool start_next() {
    if (spare_.empty()) spare_.push_back(std::make_unique<Slot>(Slot{.job = plan_.make_job()}));
    Slot& slot = *spare_.back();
    if (!merger_.fill(slot.window, plan_.window_size)) return false;
    in_flight_.push_back(std::move(spare_.back()));
    spare_.pop_back();
    slot.job->prepare(slot.window);
    if (plan_.in_order) {
      slot.job->process(slot.window, 0);
    } else {
      slot.task =
          pool_->submit([&slot](unsigned worker) { slot.job->process(slot.window, worker); });
    }
    return true;
  }

  bool is_done(const Slot& slot) { return !slot.task || pool_->is_done(slot.task); }

  void finish_oldest() {
    Slot& slot = *in_flight_.front();
    if (slot.task) pool_->wait(slot.task);
    slot.job->finish();
    for (auto& batch : slot.window.spent) chunks_.recycle(std::move(batch));
    slot.window.spent.clear();
    slot.window.items.clear();
    slot.window.records.clear();
    spare_.push_back(std::move(in_flight_.front()));
    in_flight_.pop_front();
  }

  double share_done() const {
    const Statistics& statistics = chunks_.statistics();
    const bool by_trace = statistics.trace_bytes != 0;
    return static_cast<double>(by_trace ? statistics.decoded_bytes : merger_.records_read()) /
           static_cast<double>(by_trace ? statistics.trace_bytes : source_.record_count());
  }

  const Source& source_;
  const Plan& plan_;
  std::unique_ptr<TaskPool> pool_;
  Decoders decoders_;
  Chunks chunks_;
  Merger merger_;
  std::deque<std::unique_ptr<Slot>> in_flight_;
  std::vector<std::unique_ptr<Slot>> spare_;
};

}  // namespace

Statistics run_pipeline(const Source& source, code::ImageStore& images, const Plan& plan) {
  return Pipeline(source, images, plan).run();
}

}  // namespace branchline::engine
