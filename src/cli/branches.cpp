#include "output/branches/branches.h"

#include <cstdint>
#include <optional>

#include "cli/code_options.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace branchline::cli {

int branches_command(Arguments arguments, Warnings& warnings) {
  constexpr size_t kUsualLimit = 20;
  bool json = false;
  std::optional<size_t> limit;
  Options options(
      "usage: branchline branches [FUNCTION] [OPTIONS]\n\n"
      "Prints how predictable each branch was, how often loops went round, and where indirect "
      "calls led.");
  options.flag("json", "print one JSON object", json);
  options.value("n,limit", "N", "list N of each kind (default: 20, or all with --json)",
                [&](std::string_view text) { limit = number(text, 1, UINT32_MAX); });
  CodeOptions code(options);
  code.parse(arguments);

  query::code::Counts& counts = code.count(warnings);
  query::code::SourceFiles sources = code.sources();
  const query::code::Branches branches =
      query::code::study_branches(code.session(), code.session().options().filter, counts, sources,
                                  limit.value_or(json ? SIZE_MAX : kUsualLimit));
  hide_progress();
  write_output(json ? output::branches::as_json(branches) : output::branches::as_text(branches));
  return 0;
}

}  // namespace branchline::cli
