#include "perf_compat/report/source_places.h"

#include <functional>

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/source_lines.h"

namespace branchline::perf_compat::report {

std::vector<FunctionOrAddress> SourcePlaces::expand(FunctionOrAddress place, uint64_t position) {
  const symbols::SourceLines& lines = place.image->source_lines();
  std::vector<symbols::SourceFrame> frames;
  if (wants_inlined_) frames = lines.frames_at(position);
  if (frames.empty()) frames.push_back({.at = lines.line_at(position)});

  const std::lock_guard lock(mutex_);
  std::vector<FunctionOrAddress> places;
  for (size_t i = 0; i < frames.size(); ++i) {
    const bool is_inlined = i + 1 < frames.size();
    if (is_inlined && frames[i].is_part_of(frames[i + 1])) continue;
    FunctionOrAddress& added = places.emplace_back(place);
    if (is_inlined) {
      const std::string name = printable(symbols::demangle(frames[i].name)) + " (inlined)";
      auto& [key, symbol] = *inlined_.try_emplace({place.image, name}).first;
      // Rows know a symbol by its start, so it gets one that no code has.
      if (symbol.name.empty()) symbol = {{key.second, std::hash<std::string>()(name) | 1ULL << 62}};
      added = {place.image, &symbol, 0, 0, place.mode};
    }
    const symbols::SourceLine& at = frames[i].at;
    if (!wants_lines_ || at.file.empty()) continue;
    const std::string file = printable(at.file.substr(at.file.rfind('/') + 1));
    added.source = &*lines_.insert({fmt::format("{}:{}", file, at.line), file}).first;
  }
  return places;
}

}  // namespace branchline::perf_compat::report
