#include "cli/name_list.h"

#include <algorithm>

#include "base/contents.h"
#include "base/error.h"
#include "base/text.h"
#include "base/text_lines.h"

namespace branchline::cli {
namespace {

// An opening bracket that nothing closes, as in operator<, groups nothing.
size_t end_of_name(std::string_view list) {
  int depth = 0;
  for (size_t at = 0; at < list.size(); ++at) {
    const std::string_view before = list.substr(0, at);
    const bool is_operator = before.ends_with("operator") || before.ends_with("operator<");
    if (list[at] == '(' || (list[at] == '<' && !is_operator)) ++depth;
    if ((list[at] == ')' || list[at] == '>') && depth != 0) --depth;
    if (list[at] == ',' && depth == 0) return at;
  }
  return depth == 0 ? list.size() : std::min(list.find(','), list.size());
}

void add_lines(std::vector<std::string>& names, const std::string& path) {
  const auto contents = Contents::open_named(path);
  if (contents == nullptr) throw UsageError("{} is not a file that can be read", path);
  TextLines lines(contents->text());
  const size_t before = names.size();
  for (std::string_view line; !(line = lines.next()).empty();) {
    if (!is_utf8(line)) {
      throw UsageError("{}: line {} is in another encoding; save it as UTF-8", path,
                       lines.number());
    }
    names.emplace_back(line);
  }
  if (names.size() == before) throw UsageError("{} has no names", path);
}

}  // namespace

void add_listed_names(std::vector<std::string>& names, std::string_view list) {
  constexpr std::string_view kFile = "file://";
  const size_t before = names.size();
  while (!list.empty()) {
    const size_t end = end_of_name(list);
    const std::string_view name = trim(list.substr(0, end));
    list.remove_prefix(std::min(end + 1, list.size()));
    if (name.starts_with(kFile)) {
      add_lines(names, std::string(name.substr(kFile.size())));
    } else if (!name.empty()) {
      names.emplace_back(name);
    }
  }
  if (names.size() == before) throw UsageError("the list is empty");
}

}  // namespace branchline::cli
