#include "output/last/last.h"

#include "cli/commands.h"
#include "cli/stack_options.h"
#include "cli/terminal.h"

namespace branchline::cli {

int last_command(Arguments arguments, Warnings& warnings) {
  size_t count = 20;
  Options options(
      "usage: branchline last [OPTIONS]\n\n"
      "Prints any crash, what each thread did before the trace ended, and its final stack.");
  options.value("n,count", "N", "how many calls or lines (default: 20)",
                [&](std::string_view text) { count = number(text, 1, 100'000'000); });
  bool lines = false;
  options.flag("lines", "source lines in place of calls", lines);
  bool json = false;
  options.flag("json", "print one JSON object", json);
  StackOptions stacks(options);
  options.parse_all(arguments);
  stacks.detail.lines = lines;

  query::calls::Walk& walk = stacks.open(warnings);
  std::optional<query::LastCalls> last;
  stacks.run(last, count, lines);
  const auto render = json ? output::last::as_json : output::last::as_text;
  write_output(render(last->account(stacks.session(), walk.functions(), stacks.detail.inlined),
                      walk.clock()));
  return 0;
}

}  // namespace branchline::cli
