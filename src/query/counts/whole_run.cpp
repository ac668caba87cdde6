#include "query/counts/whole_run.h"

#include <algorithm>
#include <array>

#include "query/losses.h"

namespace branchline::query::counts {
namespace {

// Options of `record` that turn trace off for some of the time, or part it among files.
constexpr std::array<std::string_view, 6> kPartialOptions = {
    "--control", "--delay", "--filter", "--max-size", "--switch-output", "--trigger"};

// An option may be abbreviated, and a letter may follow others.
bool leaves_some_out(std::string_view word, bool is_emulated) {
  constexpr size_t kShortestName = 5;
  if (word.find("start-paused") != word.npos) return true;
  if (!word.starts_with('-')) return false;
  // Under emulation, --cpu says which CPUs there are.
  if (!word.starts_with("--")) {
    const std::string_view rest =
        word.substr(std::min(word.find_first_not_of("-aBbdgiNnqsTv"), word.size()));
    return rest.starts_with('D') || (rest.starts_with('C') && !is_emulated);
  }
  const std::string_view name = word.substr(0, word.find('='));
  return (name == "--cpu" && !is_emulated) ||
         std::ranges::any_of(kPartialOptions, [name](std::string_view option) {
           return name.starts_with(option) ||
                  (name.size() >= kShortestName && option.starts_with(name));
         });
}

bool was_recorded_in_part(const perfdata::Recording& recording, bool is_emulated) {
  const auto& sections = recording.features().sections;
  const auto command = sections.find(perfdata::Feature::kCmdline);
  if (command == sections.end()) return false;
  // Each word follows its length, whose last byte is 0.
  for (std::string_view rest = as_text(command->second.fields.rest()); !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find('\0'));
    if (word == "--") break;
    if (leaves_some_out(word, is_emulated)) return true;
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  }
  return false;
}

}  // namespace

bool is_whole_run(const Session& session, const engine::Statistics& statistics) {
  const Filter& filter = session.options().filter;
  const Losses losses(session.source(), filter);
  const perfdata::Recording* recording = session.recording();
  const auto samples_trace = [](const perfdata::Event& event) {
    return event.has(PERF_SAMPLE_AUX);
  };
  // Nothing tells how a bare stream or a debugger's buffer began.
  return recording != nullptr && filter.keeps_all() && !session.source().trace()->is_partial &&
         statistics.gaps.errors == 0 && statistics.gaps.breaks == 0 && losses.truncations == 0 &&
         losses.partial_buffers == 0 && losses.collisions == 0 && losses.not_recorded.empty() &&
         !losses.unfinished && std::ranges::none_of(recording->events(), samples_trace) &&
         !recording->is_damaged() &&
         !was_recorded_in_part(*recording, losses.instructions_run.has_value());
}

}  // namespace branchline::query::counts
