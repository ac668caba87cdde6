#include "engine/merger.h"

#include <algorithm>
#include <utility>

namespace branchline::engine {

Merger::Merger(const input::Source& source, Chunks& chunks, RecordFilter wants_record,
               const Selection& selection, bool sorts_ties, uint64_t cut_spacing)
    : source_(source),
      chunks_(chunks),
      wants_record_(std::move(wants_record)),
      from_(selection.from),
      end_time_(selection.end),
      last_record_time_(selection.has_all_records ? trace::kEndOfTime : selection.end),
      has_all_records_(selection.has_all_records),
      sorts_ties_(sorts_ties),
      cut_spacing_(cut_spacing) {
  if (wants_record_ && source.recording() != nullptr) cursor_.emplace(*source.recording());
}

void Merger::wake_streams(Window& window) {
  settled_time_ = source_.settled_time();
  heads_.resize(chunks_.stream_count());
  if (from_ != nullptr) go_on_from(*from_);
  if (cursor_ && record_ == nullptr) read_record();
  for (size_t stream = 0; stream < heads_.size(); ++stream) {
    if (heads_[stream].batch || heads_[stream].time > end_time_ || !prepare(stream, window)) {
      continue;
    }
    if (from_ != nullptr && from_->running == stream) {
      running_ = stream;
    } else {
      suspend(stream);
    }
  }
}

void Merger::go_on_from(const Cut& cut) {
  for (size_t stream = 0; stream < heads_.size(); ++stream) {
    heads_[stream] = {.time = cut.heads[stream].time, .is_early = true};
  }
  if (!cursor_ || has_all_records_) return;
  if (!cut.has_more_records) return cursor_.reset();
  if (cut.bookmark) {
    cursor_->go_to(*cut.bookmark);
    record_ = cursor_->next();
    moment_ = cut.moment;
    record_nanoseconds_ = cut.nanoseconds;
    record_time_ = time_of_record();
    if (record_ != nullptr && (wants_record_(*record_) || record_time_ > last_record_time_)) return;
  }
  do {
    read_record();
  } while (record_ != nullptr && record_time_ <= cut.time);
  if (record_ == nullptr) cursor_.reset();
}

uint64_t Merger::time_of_record() const {
  const input::TraceSource* trace = source_.trace();
  return trace != nullptr && !trace->timeless ? trace->scale.ticks_at(record_nanoseconds_)
                                              : moment_;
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
  } while (!wants_record_(*record_) &&
           (last_record_time_ == trace::kEndOfTime || time_of_record() <= last_record_time_));
  record_time_ = time_of_record();
}

Cut Merger::cut_at(uint64_t time) const {
  Cut cut{.time = time,
          .running = running_,
          .moment = moment_,
          .nanoseconds = record_nanoseconds_,
          .has_more_records = record_ != nullptr};
  if (record_ != nullptr) cut.bookmark = cursor_->bookmark();
  for (size_t stream = 0; stream < heads_.size(); ++stream) {
    const uint64_t next = heads_[stream].time;
    cut.heads.push_back(next > time ? Cut::Head{chunks_.restart_of(stream), next}
                                    : Cut::Head{.time = trace::kEndOfTime});
  }
  return cut;
}

// Whether the window has to end before what comes next, at that time. A cut starts a window.
bool Merger::passes_cut(uint64_t time, Window& window) {
  const uint64_t bytes = chunks_.statistics().decoded_bytes;
  if (cut_time_ == trace::kEndOfTime && bytes - bytes_at_cut_ >= cut_spacing_) cut_time_ = horizon_;
  if (time <= cut_time_ || time == trace::kEndOfTime) return false;
  if (!window.items.empty()) return true;
  window.cut = cut_at(std::exchange(cut_time_, trace::kEndOfTime));
  bytes_at_cut_ = bytes;
  return false;
}

uint64_t Merger::turn_end(size_t stream) const {
  if (waiting_.empty()) return trace::kEndOfTime;
  const Waiting& next = waiting_.top();
  const bool yields = sorts_ties_ && next.time != 0 && next.ring < chunks_.ring_of(stream);
  return next.time - (yields ? 1 : 0);
}

// A large record is left for the worker to fetch. A live recording may be mapped anew meanwhile.
perfdata::Record Merger::kept_for(Window& window) const {
  constexpr size_t kLargestCopied = 256;
  const bool stays =
      record_->mapped && record_->bytes.size() > kLargestCopied && !source_.is_growing();
  if (stays) window.borrowed.push_back(record_->bytes);
  return stays ? *record_ : window.records.keep(*record_);
}

bool Merger::fill(Window& window, size_t size) {
  constexpr size_t kRecordWeight = 8;
  constexpr size_t kBytesForWeight = 256;  // a sample may hold 64 KiB of stack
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
    const uint64_t step_time = running_ ? heads_[*running_].time : trace::kEndOfTime;
    const bool takes_record = record_is_due(std::min(step_time, settled_time_));
    if (cut_spacing_ != 0 && passes_cut(takes_record ? record_time_ : step_time, window)) break;
    if (takes_record) {
      window.items.emplace_back(
          PlacedRecord{kept_for(window), moment_, from_ != nullptr && record_time_ <= from_->time});
      horizon_ = std::max(horizon_, record_time_);
      weight += kRecordWeight + record_->bytes.size() / kBytesForWeight;
      read_record();
    } else if (running_ && step_time <= settled_time_) {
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
    head = {.batch = chunks_.next(stream), .is_early = head.is_early};
    if (!head.batch) return false;
    if (head.is_early) {
      const std::span<const trace::Step> steps = head.batch->steps();
      const auto is_later = [this](const trace::Step& step) { return step.time > from_->time; };
      head.step = std::ranges::find_if(steps, is_later) - steps.begin();
      head.is_early = head.step == steps.size();
      if (head.is_early) chunks_.recycle(std::move(head.batch));
    }
  }
  while (head.step >= head.batch->end_of_segment(head.segment)) ++head.segment;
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

  uint64_t latest = std::min({end_time_, settled_time_, cut_time_, turn_end(stream)});
  if (record_ != nullptr) latest = std::min(latest, record_time_ - 1);
  horizon_ = std::max(horizon_, std::min(latest, batch.latest_time));
  if (batch.latest_time > latest) {
    const auto is_late = [latest](const trace::Step& step) { return step.time > latest; };
    steps = {steps.begin(), std::find_if(steps.begin(), steps.end(), is_late)};
  }
  window.items.emplace_back(Run{stream, &batch, &batch.segments[head.segment].context, steps});
  head.step += steps.size();
  return steps.size();
}

}  // namespace branchline::engine
