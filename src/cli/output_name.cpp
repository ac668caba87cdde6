#include "cli/output_name.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "base/error.h"

namespace branchline::cli {

void refuse_misleading_name(std::string_view path, Content content, std::string_view advice) {
  using enum Content;
  static constexpr std::pair<std::string_view, std::optional<Content>> kExtensions[] = {
      {".html", kHtml},
      {".htm", kHtml},
      {".txt", kText},
      {".folded", kText},
      {".collapsed", kText},
      {".json", kJson},
      {".svg", {}},
      {".png", {}},
      {".pdf", {}},
      {".csv", {}},
      {".gz", {}},
      {".zst", {}},
      {".fxt", {}},
      {".pftrace", kPerfetto},
      {".perfetto-trace", kPerfetto}};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const std::string_view extension = path.substr(std::min(path.rfind('.'), path.size()));
  for (const auto& [known, meaning] : kExtensions) {
    if (meaning == content || !std::ranges::equal(extension, known, {}, lower)) continue;
    throw UsageError("{} would not hold what its name says; {}", path, advice);
  }
}

}  // namespace branchline::cli
