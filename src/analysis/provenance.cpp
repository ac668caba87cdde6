#include "analysis/provenance.h"

#include <algorithm>

#include "code/jit_files.h"
#include "perfdata/cursor.h"

namespace branchline::analysis {

code::ImageOptions search_with_origin(const engine::Source& source, const std::string& path) {
  code::ImageOptions search = source.search();
  code::Origin& origin = search.origin;
  if (const perfdata::Recording* recording = source.recording()) {
    origin = code::Origin::of(*recording, path);
    origin.jit_files = std::make_shared<code::JitFiles>(*recording, path);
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

}  // namespace branchline::analysis
