#include "output/script/source_text.h"

#include "base/text.h"
#include "code/demangle.h"
#include "code/source_lines.h"

namespace branchline::output::script {
namespace {

std::string line_text(const code::SourceLine& source) {
  if (source.file.empty()) return {};
  return fmt::format("\n  {}:{}", printable(source.file.substr(source.file.rfind('/') + 1)),
                     source.line);
}

}  // namespace

std::vector<SourcePlace> source_places(const code::Location& location, bool with_inlined) {
  if (location.image == nullptr) return {{}};
  const code::SourceLines& lines = location.image->source_lines();
  std::vector<SourcePlace> places;
  if (with_inlined) {
    for (const code::SourceFrame& frame : lines.frames_at(location.relative_address)) {
      places.push_back({printable(code::demangle(frame.name)), line_text(frame.at)});
    }
  }
  if (places.empty()) places.push_back({"", line_text(lines.line_at(location.relative_address))});
  places.back().inlined.clear();
  return places;
}

}  // namespace branchline::output::script
