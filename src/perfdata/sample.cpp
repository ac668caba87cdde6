#include "perfdata/sample.h"

#include "base/fields.h"
#include "perfdata/sample_layout.h"

namespace branchline::perfdata {
namespace {

// A record too short for a trailer wraps round to a size that Fields refuses.
void skip_to_trailer(Fields& in, const Event& event) {
  in.bytes(in.rest().size() - trailer_size(event));
}

}  // namespace

Sample parse_sample(const Record& record, const Event& event) {
  Sample sample;
  sample.event = &event;
  sample.period = event.attr.sample_period;
  sample.misc = record.misc;
  sample.mode = record.mode();
  Fields in = record.body();
  if (record.type == RecordType::kSample) {
    read_sample(in, event, sample);
  } else if (event.attr.sample_id_all) {
    skip_to_trailer(in, event);
    read_trailer(in, event, sample);
  }
  return sample;
}

uint64_t parse_time(const Record& record, const Event& event) {
  const bool is_sample = record.type == RecordType::kSample;
  if (!event.has(PERF_SAMPLE_TIME) || !(is_sample || event.attr.sample_id_all)) {
    return Sample::kNoTime;
  }
  Fields in = record.body();
  if (is_sample) {
    if (event.has(PERF_SAMPLE_IDENTIFIER)) in.u64();
    if (event.has(PERF_SAMPLE_IP)) in.u64();
  } else {
    skip_to_trailer(in, event);
  }
  if (event.has(PERF_SAMPLE_TID)) in.u64();
  return in.u64();
}

Counters read_counters(std::span<const uint64_t> words, uint64_t read_format) {
  size_t next = 0;
  const auto word = [&] { return next < words.size() ? words[next++] : 0; };
  const auto word_if = [&](uint64_t flag) { return (read_format & flag) != 0 ? word() : 0; };
  const bool group = (read_format & PERF_FORMAT_GROUP) != 0;
  const uint64_t first = word();  // a group's size, or a single event's count
  Counters counters{word_if(PERF_FORMAT_TOTAL_TIME_ENABLED),
                    word_if(PERF_FORMAT_TOTAL_TIME_RUNNING)};
  if (!group) counters.values = {{first, word_if(PERF_FORMAT_ID), word_if(PERF_FORMAT_LOST)}};
  while (group && counters.values.size() < first && next < words.size()) {
    counters.values.push_back({word(), word_if(PERF_FORMAT_ID), word_if(PERF_FORMAT_LOST)});
  }
  return counters;
}

}  // namespace branchline::perfdata
