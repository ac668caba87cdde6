#include "analysis/provenance.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "perfdata/cursor.h"

namespace branchline::analysis {
namespace {

using Architecture = code::Origin::Architecture;

// The kind of trace outlasts a damaged header.
Architecture architecture_of(const engine::Source& source) {
  switch (source.trace_type()) {
    using enum perfdata::AuxtraceType;
    case kIntelPt:
    case kIntelBts: return Architecture::kX86;
    case kCoreSight:
    case kArmSpe: return Architecture::kArm;
    default: return code::Origin::architecture_named(source.recording()->features().arch);
  }
}

std::string host_of(const perfdata::Features& features) {
  const auto section = features.sections.find(perfdata::Feature::kHostname);
  if (section == features.sections.end()) return {};
  try {
    return std::string(perfdata::Fields(section->second.fields).sized_string());
  } catch (const Error&) {
    return {};  // only the header's listing needs it whole
  }
}

int64_t last_written(const std::string& path) {
  constexpr int64_t kSecond = 1'000'000'000;
  struct stat status = {};
  const bool exists = path == "-" ? fstat(STDIN_FILENO, &status) == 0
                                  : stat((path + "/data").c_str(), &status) == 0 ||
                                        stat(path.c_str(), &status) == 0;
  const int64_t seconds = std::clamp<int64_t>(status.st_mtim.tv_sec, 0, INT64_MAX / kSecond - 1);
  return exists && S_ISREG(status.st_mode) ? seconds * kSecond + status.st_mtim.tv_nsec : 0;
}

}  // namespace

code::ImageOptions search_with_origin(const engine::Source& source, const std::string& path) {
  code::ImageOptions search = source.search();
  search.origin.architecture = architecture_of(source);
  if (const perfdata::Recording* recording = source.recording()) {
    search.origin.host = host_of(recording->features());
    search.origin.release = recording->features().os_release;
    search.origin.ended = last_written(path);
  }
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
