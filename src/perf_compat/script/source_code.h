#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "query/code/source_files.h"
#include "symbols/resolver.h"
#include "symbols/source_lines.h"

namespace branchline::perf_compat::script {

// The field `srccode`: the text of each source line that a thread comes to. It takes samples in
// order.
class SourceCode {
 public:
  explicit SourceCode(const query::Session& session) : files_(session) {}

  void append(std::string& out, const history::Thread& thread, const symbols::Location& location) {
    if (location.image == nullptr) return;
    const symbols::SourceLine source =
        location.image->source_lines().line_at(location.relative_address);
    const Line line(source.file, source.line);
    if (source.file.empty() || std::exchange(last_[{thread.identity, thread.tid}], line) == line) {
      return;
    }
    if (const auto text = files_.line(source.file, source.line)) {
      branchline::append(out, "|{:<8} {}\n", source.line, *text);
    }
  }

 private:
  using Line = std::pair<std::string_view, uint32_t>;

  query::code::SourceFiles files_;
  std::map<std::pair<uint64_t, int32_t>, Line> last_;  // by thread
};

}  // namespace branchline::perf_compat::script
