#include "output/flame/flame.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/output_name.h"
#include "cli/stack_options.h"
#include "cli/terminal.h"

namespace branchline::cli {
namespace {

using query::Weight;

Weight weight_named(std::string_view name) {
  if (name == "time") return Weight::kTime;
  if (name == "wall") return Weight::kWall;
  if (name == "instructions") return Weight::kInstructions;
  throw UsageError("write time, wall or instructions");
}

}  // namespace

int flame_command(Arguments arguments, Warnings& warnings) {
  using output::Clock;
  std::string path;
  bool folded = false;
  bool by_thread = false;
  bool reverses = false;
  std::optional<Weight> asked;
  Options options(
      "usage: branchline flame [OPTIONS]\n\n"
      "Writes a flame graph of the true call stacks, as one HTML file.");
  options.value("o,output", "FILE", "default: flame.html, or - (standard output) with --folded",
                path);
  options.flag("folded", "lines of 'a;b;c WEIGHT' in place of HTML", folded);
  options.value("weight", "time|wall|instructions",
                "default: nanoseconds on CPU, if the trace has times; wall adds the waits",
                [&](std::string_view text) { asked = weight_named(text); });
  options.flag("by-thread", "keep the threads apart", by_thread);
  options.flag("reverse", "start from the innermost frames, with their callers below", reverses);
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
  if (weight != Weight::kInstructions && walk.clock() == Clock::kNone) {
    throw Error("{}: the trace has no times; give --weight instructions", stacks.input());
  }
  std::optional<query::StackWeights> weights;
  stacks.run(weights, stacks.session(), walk.functions(), weight, by_thread);
  if (by_thread) weights->name_threads();
  if (reverses) weights->reverse();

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
