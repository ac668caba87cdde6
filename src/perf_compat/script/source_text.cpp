#include "perf_compat/script/source_text.h"

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/source_lines.h"

namespace branchline::perf_compat::script {
namespace {

std::string line_text(const symbols::SourceLine& source) {
  if (source.file.empty()) return {};
  return fmt::format("\n  {}:{}", printable(source.file.substr(source.file.rfind('/') + 1)),
                     source.line);
}

}  // namespace

std::vector<SourcePlace> source_places(const symbols::Location& location, bool with_inlined) {
  if (location.image == nullptr) return {{}};
  const symbols::SourceLines& lines = location.image->source_lines();
  std::vector<SourcePlace> places;
  if (with_inlined) {
    for (const symbols::SourceFrame& frame : lines.frames_at(location.relative_address)) {
      places.push_back({printable(symbols::demangle(frame.name)), line_text(frame.at)});
    }
  }
  if (places.empty()) places.push_back({"", line_text(lines.line_at(location.relative_address))});
  places.back().inlined.clear();
  return places;
}

}  // namespace branchline::perf_compat::script
