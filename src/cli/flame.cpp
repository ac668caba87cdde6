#include "output/flame/flame.h"

#include "base/error.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "cli/output_name.h"
#include "cli/stack_options.h"
#include "cli/terminal.h"
#include "cli/weight.h"

namespace branchline::cli {
namespace {

using query::Weight;

// The recording that --diff names.
struct Earlier {
  Earlier(const query::SessionOptions& options, query::calls::Detail detail, Weight weight,
          Warnings& warnings)
      : session(options, warnings), walk(session, detail) {
    require_times(weight, walk, options.source.path);
    const engine::Statistics statistics = walk.run([&]() -> query::calls::Observer& {
      return weights.emplace(session, walk.functions(), weight);
    });
    hide_progress();
    session.images().warn_about_missing();
    session.warn_about_losses(statistics);
  }

  query::Session session;
  query::calls::Walk walk;
  std::optional<query::StackWeights> weights;
};

}  // namespace

int flame_command(Arguments arguments, Warnings& warnings) {
  using output::Clock;
  std::string path;
  std::string earlier_path;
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
  options.value("diff", "FILE", "colour by the change since this earlier recording", earlier_path);
  StackOptions stacks(options);
  options.parse_all(arguments);
  options.exclude("diff", {"by-thread"});
  if (path.empty()) path = folded ? "-" : "flame.html";
  refuse_misleading_name(path, folded ? Content::kText : Content::kHtml,
                         "flame writes HTML, or text with --folded");
  refuse_to_overwrite(path, stacks.session_options());
  if (!earlier_path.empty()) refuse_to_overwrite(path, earlier_path);
  OutputFile file(path);

  query::calls::Walk& walk = stacks.open(warnings);
  const Weight weight =
      asked.value_or(walk.clock() == Clock::kNone ? Weight::kInstructions : Weight::kTime);
  require_times(weight, walk, stacks.input());
  std::optional<query::StackWeights> weights;
  stacks.run(weights, stacks.session(), walk.functions(), weight, by_thread);
  if (by_thread) weights->name_threads();
  if (reverses) weights->reverse();
  std::optional<Earlier> earlier;
  std::optional<query::diff::Baseline> baseline;
  if (!earlier_path.empty()) {
    query::SessionOptions settings = stacks.session_options();
    settings.source.path = earlier_path;
    earlier.emplace(settings, stacks.detail, weight, warnings);
    if (reverses) earlier->weights->reverse();
    baseline.emplace(*earlier->weights, *weights);
  }
  const query::diff::Baseline* before = baseline ? &*baseline : nullptr;

  const auto write = [&file](std::string_view text) { file.write(text); };
  folded ? output::flame::write_folded(*weights, before, write)
         : output::flame::write_html(*weights, before, stacks.input(),
                                     output::flame::scope_of(*weights, walk.clock()), walk.clock(),
                                     write);
  file.publish();
  if (path != "-") print_message(fmt::format("wrote {}", path));
  if (asked != Weight::kInstructions && walk.clock() != Clock::kReal) {
    print_message(output::clock_caveat(walk.clock()));
  }
  return 0;
}

}  // namespace branchline::cli
