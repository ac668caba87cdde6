#include "engine/merger.h"

#include <algorithm>
#include <utility>

namespace branchline::engine {

Merger::Merger(const input::Source& source, Chunks& chunks, RecordFilter wants_record,
               uint64_t end_time, bool sorts_ties)
    : source_(source),
      chunks_(chunks),
      wants_record_(std::move(wants_record)),
      end_time_(end_time),
      sorts_ties_(sorts_ties) {
  if (wants_record_ && source.recording() != nullptr) cursor_.emplace(*source.recording());
}

void Merger::wake_streams(Window& window) {
  settled_time_ = source_.settled_time();
  if (cursor_ && record_ == nullptr) read_record();
  heads_.resize(chunks_.stream_count());
  for (size_t stream = 0; stream < heads_.size(); ++stream) {
    if (!heads_[stream].batch && prepare(stream, window)) suspend(stream);
  }
}

void Merger::read_record() {
  const input::TraceSource* trace = source_.trace();
  const bool timed = trace != nullptr && !trace->timeless;
  do {
    record_ = cursor_->next();
    if (record_ == nullptr) return;
    moment_ = source_.moment_after(moment_, *record_);
    const uint64_t time = timed ? source_.recording()->sample(*record_).time : 0;
    if (time != perfdata::Sample::kNoTime) {
      record_nanoseconds_ = cursor_->was_overtaken() ? time : std::max(record_nanoseconds_, time);
    }
  } while (!wants_record_(*record_));
  record_time_ = timed ? trace->scale.ticks_at(record_nanoseconds_) : moment_;
}

uint64_t Merger::turn_end(size_t stream) const {
  if (waiting_.empty()) return trace::kEndOfTime;
  const Waiting& next = waiting_.top();
  const bool yields = sorts_ties_ && next.time != 0 && next.ring < chunks_.ring_of(stream);
  return next.time - (yields ? 1 : 0);
}

bool Merger::fill(Window& window, size_t size) {
  constexpr size_t kRecordWeight = 8;
  constexpr size_t kMostSpent = 2;
  if (std::exchange(resuming_, false)) wake_streams(window);
  for (size_t weight = 0; weight < size && (window.spent.size() < kMostSpent || weight == 0);) {
    if (running_ && !prepare(*running_, window)) running_.reset();
    if (running_ && heads_[*running_].time > turn_end(*running_)) {
      suspend(*running_);
      running_.reset();
    }
    if (!running_ && !waiting_.empty()) {
      running_ = waiting_.top().stream;
      waiting_.pop();
    }
    if (record_is_due(
            std::min(running_ ? heads_[*running_].time : trace::kEndOfTime, settled_time_))) {
      window.items.emplace_back(PlacedRecord{window.records.keep(*record_), moment_});
      weight += kRecordWeight;
      read_record();
    } else if (running_ && heads_[*running_].time <= settled_time_) {
      weight += take_run(*running_, size - weight, window);
    } else {
      break;
    }
  }
  return !window.items.empty();
}

// Moves the head on to a step, if the stream has any left.
bool Merger::prepare(size_t stream, Window& window) {
  Head& head = heads_[stream];
  while (!head.batch || head.step == head.batch->steps().size()) {
    if (head.batch && head.step == 0) chunks_.recycle(std::move(head.batch));
    if (head.batch) window.spent.push_back(std::move(head.batch));
    head = {.batch = chunks_.next(stream)};
    if (!head.batch) return false;
  }
  while (head.step == head.batch->end_of_segment(head.segment)) ++head.segment;
  head.time = head.batch->steps()[head.step].time;
  if (head.time <= end_time_) return true;
  window.spent.push_back(std::move(head.batch));
  chunks_.close(stream);
  return false;
}

size_t Merger::take_run(size_t stream, size_t most, Window& window) {
  Head& head = heads_[stream];
  const trace::Batch& batch = *head.batch;
  auto steps = batch.steps().first(batch.end_of_segment(head.segment)).subspan(head.step);
  steps = steps.first(std::min(steps.size(), most));

  uint64_t latest = std::min({end_time_, settled_time_, turn_end(stream)});
  if (record_ != nullptr) latest = std::min(latest, record_time_ - 1);
  if (batch.latest_time > latest) {
    const auto is_late = [latest](const trace::Step& step) { return step.time > latest; };
    steps = {steps.begin(), std::find_if(steps.begin(), steps.end(), is_late)};
  }
  window.items.emplace_back(Run{stream, &batch, &batch.segments[head.segment].context, steps});
  head.step += steps.size();
  return steps.size();
}

}  // namespace branchline::engine
