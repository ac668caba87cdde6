#include "view/page.h"

#include <fmt/core.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define EMBED(name, file)                                                   \
  asm(".pushsection .rodata\n" #name ":\n.incbin \"" VIEWER_FOLDER "/" file \
      "\"\n"                                                                \
      ".byte 0\n.popsection");                                              \
  extern "C" [[gnu::visibility("hidden")]] const char name[]
// NOLINTEND(bugprone-macro-parentheses)

EMBED(kViewerHtml, "index.html");
EMBED(kViewerScript, "main.js");
EMBED(kViewerStyle, "style.css");

namespace branchline::view {

std::optional<Reply> page_file(std::string_view path, std::string_view token) {
  if (path == "/main.js") return Reply{.type = "text/javascript", .body = kViewerScript};
  if (path == "/style.css") return Reply{.type = "text/css", .body = kViewerStyle};
  if (path != "/") return std::nullopt;
  return Reply{.type = "text/html",
               .body = fmt::format(fmt::runtime(kViewerHtml), fmt::arg("token", token))};
}

}  // namespace branchline::view
