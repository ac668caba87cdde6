#include "record/flight/doorbell.h"

#include <sys/ioctl.h>

#include <algorithm>

#include "base/error.h"
#include "perfdata/sample_layout.h"

namespace branchline::record {
namespace {

constexpr uint64_t kPages = 4;  // make_plan() leaves room for these

Plan plan_for(const Plan& recording, bool reports_maps) {
  const perf_event_attr& main = recording.events.front().attr;
  Event event = dummy_event();
  event.attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  event.attr.sample_id_all = event.attr.comm = event.attr.comm_exec = event.attr.task = 1;
  event.attr.mmap = reports_maps;
  event.attr.inherit = main.inherit;
  event.attr.use_clockid = main.use_clockid;
  event.attr.clockid = main.clockid;
  event.attr.watermark = event.attr.wakeup_watermark = 1;
  return {.settings = recording.settings,
          .events = {event},
          .cpus = recording.cpus,
          .rings = {.data = kPages}};
}

}  // namespace

Doorbell::Doorbell(const Plan& recording, const std::vector<int32_t>& threads, bool reports_maps,
                   Opener& opener, Warnings& warnings)
    : opener_(opener),
      plan_(plan_for(recording, reports_maps)),
      events_(plan_, threads, opener, warnings) {}

std::vector<int> Doorbell::descriptors() const {
  std::vector<int> all;
  for (const auto& instance : events_.instances()) all.push_back(instance.descriptor.get());
  return all;
}

std::vector<Doorbell::Opened> Doorbell::open(Event event, int32_t thread) {
  const perf_event_attr& own = plan_.events.front().attr;
  event.attr.sample_type = own.sample_type;
  event.attr.sample_id_all = 1;
  event.attr.inherit = own.inherit;
  event.attr.use_clockid = own.use_clockid;
  event.attr.clockid = own.clockid;
  std::vector<Opened> opened;
  std::vector<bool> is_served(events_.buffers().size());
  for (const EventSet::Instance& bell : events_.instances()) {
    if (is_served[bell.buffer] || (bell.place.cpu == -1 && bell.place.thread != thread)) continue;
    is_served[bell.buffer] = true;
    Descriptor descriptor = opener_.open(event, {thread, bell.place.cpu}, -1);
    if (!descriptor) break;
    uint64_t id = 0;
    if (ioctl(descriptor.get(), PERF_EVENT_IOC_ID, &id) != 0 ||
        ioctl(descriptor.get(), PERF_EVENT_IOC_SET_OUTPUT, bell.descriptor.get()) != 0) {
      throw system_error("cannot share a ring with " + event.name);
    }
    opened.push_back({std::move(descriptor), id});
  }
  return opened;
}

void Doorbell::read(const Visit& visit) {
  std::vector<uint8_t> bytes;
  for (const EventSet::Buffer& buffer : events_.buffers()) {
    const RingSpan span = buffer.ring->records();
    for (const Bytes part : {span.first, span.second}) {
      bytes.insert(bytes.end(), part.begin(), part.end());
    }
    buffer.ring->release_records(span);
  }
  const perfdata::Event layout{.attr = plan_.events.front().attr};
  std::vector<std::pair<perfdata::Record, perfdata::Sample>> records;
  for_each_record(bytes, [&](const perfdata::Record& record) {
    records.emplace_back(record, perfdata::parse_sample(record, layout));
  });
  std::ranges::stable_sort(records, {}, [](const auto& one) { return one.second.time; });
  for (const auto& [record, sample] : records) visit(record, sample);
}

}  // namespace branchline::record
