#include "query/calls/clock.h"

#include <string_view>

#include "input/source.h"

namespace branchline::query::calls {

Clock clock_of(const input::Source& source) {
  const input::TraceSource* trace = source.trace();
  if (trace == nullptr || trace->timeless || !trace->scale.relates_clocks()) return Clock::kNone;
  if (source.recording() == nullptr) return Clock::kReal;
  const auto& sections = source.recording()->features().sections;
  const auto cpu = sections.find(perfdata::Feature::kCpuDesc);
  if (cpu == sections.end()) return Clock::kReal;
  const Bytes bytes = cpu->second.fields.rest();
  const std::string_view text = as_text(bytes);
  return text.find("times are simulated") != text.npos ? Clock::kSimulated : Clock::kReal;
}

}  // namespace branchline::query::calls
