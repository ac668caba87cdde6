#include "output/flame/flame.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/output_name.h"
#include "cli/stack_options.h"
#include "cli/terminal.h"

namespace branchline::cli {

int flame_command(Arguments arguments, Warnings& warnings) {
  using output::Clock;
  using query::Weight;
  std::string path;
  bool folded = false;
  std::optional<Weight> asked;
  Options options(
      "usage: branchline flame [OPTIONS]\n\n"
      "Writes a flame graph of the true call stacks, as one HTML file.");
  options.value("o,output", "FILE", "default: flame.html, or - (standard output) with --folded",
                path);
  options.flag("folded", "lines of 'a;b;c WEIGHT' in place of HTML", folded);
  options.value("weight", "time|instructions",
                "default: nanoseconds on CPU, if the trace has times", [&](std::string_view text) {
                  if (text != "time" && text != "instructions") {
                    throw UsageError("write time or instructions");
                  }
                  asked = text == "time" ? Weight::kTime : Weight::kInstructions;
                });
  StackOptions stacks(options);
  options.parse_all(arguments);
  if (path.empty()) path = folded ? "-" : "flame.html";
  refuse_misleading_name(path, folded ? Content::kText : Content::kHtml,
                         "flame writes HTML, or text with --folded");
  refuse_to_overwrite(path, stacks.session_options());
  OutputFile file(path);

  query::calls::Walk& walk = stacks.open(warnings);
  const Weight weight =
      asked.value_or(walk.clock() == Clock::kNone ? Weight::kInstructions : Weight::kTime);
  if (weight == Weight::kTime && walk.clock() == Clock::kNone) {
    throw Error("{}: the trace has no times; give --weight instructions", stacks.input());
  }
  std::optional<query::StackWeights> weights;
  stacks.run(weights, walk.functions(), weight);

  const auto write = [&file](std::string_view text) { file.write(text); };
  folded ? output::flame::write_folded(*weights, write)
         : output::flame::write_html(*weights, stacks.input(), walk.clock(), write);
  file.publish();
  if (path != "-") print_message(fmt::format("wrote {}", path));
  if (asked != Weight::kInstructions && walk.clock() != Clock::kReal) {
    print_message(output::clock_caveat(walk.clock()));
  }
  return 0;
}

}  // namespace branchline::cli
