#include "query/provenance.h"

#include <algorithm>

#include "files/jit_files.h"
#include "perfdata/cursor.h"

namespace branchline::query {

files::ImageOptions search_with_origin(const input::Source& source, const std::string& path) {
  files::ImageOptions search = source.search();
  files::Origin& origin = search.origin;
  if (const perfdata::Recording* recording = source.recording()) {
    origin = files::Origin::of(*recording, path);
    origin.jit_files = std::make_shared<files::JitFiles>(*recording, path);
  }
  // The kind of trace outlasts a damaged header.
  if (source.format() != nullptr) origin.architecture = source.format()->architecture;
  return search;
}

TimeRange time_span(const perfdata::Recording& recording) {
  const perfdata::Features& features = recording.features();
  if (features.last_sample_time != 0)
    return {features.first_sample_time, features.last_sample_time};
  TimeRange span{UINT64_MAX, 0};
  for (perfdata::OrderedCursor cursor(recording); const perfdata::Record* record = cursor.next();) {
    const uint64_t time = recording.sample(*record).time;
    if (time == 0 || time == perfdata::Sample::kNoTime) continue;
    span = {std::min(span.start, time), std::max(span.end, time)};
  }
  return span;
}

}  // namespace branchline::query
