#include "query/counts/whole_run.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "perfdata/cursor.h"
#include "perfdata/records.h"
#include "query/losses.h"

namespace branchline::query::counts {
namespace {

// Options of `record` that leave out threads or some of the time, or part the trace among files.
constexpr std::array<std::string_view, 8> kPartialOptions = {
    "--control",   "--delay",         "--filter", "--max-size",
    "--overwrite", "--switch-output", "--tid",    "--trigger"};
constexpr std::string_view kLettersWithoutValue = "-aBbdgiNnPqRsTvW";

// What is left of a word once the letters without a value are passed. Of a long option, its name.
std::string_view option_in(std::string_view word) {
  if (word.starts_with("--")) return word.substr(0, word.find('='));
  return word.substr(std::min(word.find_first_not_of(kLettersWithoutValue), word.size()));
}

// A long option may be abbreviated. Under emulation, --cpu says which CPUs there are.
bool leaves_some_out(std::string_view word, bool is_emulated) {
  constexpr size_t kShortestName = 5;
  if (word.find("aux-action") != word.npos) return true;
  const std::string_view option = word.starts_with('-') ? option_in(word) : "";
  if (option.starts_with('C') || option == "--cpu") return !is_emulated;
  return option.starts_with('D') || option.starts_with('t') ||
         (option.size() >= kShortestName && std::ranges::any_of(kPartialOptions, [&](auto whole) {
            return whole.starts_with(option);
          }));
}

// The words between `record` and the program's own. Throws Error.
std::vector<std::string_view> recorders_words(const perfdata::Features& features) {
  std::vector<std::string_view> words;
  const auto command = features.sections.find(perfdata::Feature::kCmdline);
  if (command == features.sections.end()) return words;
  Fields in = command->second.fields;
  uint32_t left = in.u32();
  for (bool has_begun = false; left != 0 && !has_begun; --left)
    has_begun = in.sized_string() == "record";
  // The program is the first word that cannot be an option's value.
  for (bool may_be_value = false; left != 0; --left) {
    const std::string_view word = in.sized_string();
    if (word == "--" || (!word.starts_with('-') && !may_be_value)) break;
    words.push_back(word);
    may_be_value =
        word.starts_with('-') && (option_in(word).size() == 1 || option_in(word) == word);
  }
  return words;
}

bool asks_for_all_cpus(std::string_view word) {
  return word == "--all-cpus" || (word.starts_with('-') && !word.starts_with("--") &&
                                  word.find('a') < word.size() - option_in(word).size());
}

// As with --per-thread, the kernel tells of a new thread but does not trace it. Made-up records of
// threads that were there have no time.
bool has_untraced_child(const perfdata::Recording& recording, const perfdata::Event& traced) {
  if (traced.attr.inherit) return false;
  perfdata::FileCursor cursor(recording);
  while (const perfdata::Record* record = cursor.next()) {
    if (record->type == perfdata::RecordType::kFork && perfdata::read_task(*record).time != 0)
      return true;
  }
  return false;
}

bool was_recorded_in_part(const perfdata::Recording& recording, const perfdata::Event& traced,
                          bool is_emulated) try {
  const std::vector<std::string_view> words = recorders_words(recording.features());
  return std::ranges::any_of(words,
                             [&](auto word) { return leaves_some_out(word, is_emulated); }) ||
         (!is_emulated && std::ranges::none_of(words, asks_for_all_cpus) &&
          has_untraced_child(recording, traced));
} catch (const Error&) {
  return true;
}

}  // namespace

bool is_whole_run(const Session& session, const engine::Statistics& statistics) {
  const Filter& filter = session.options().filter;
  const Losses losses(session.source(), filter);
  const perfdata::Recording* recording = session.recording();
  const auto samples_trace = [](const perfdata::Event& event) {
    return event.has(PERF_SAMPLE_AUX);
  };
  const input::TraceSource& trace = *session.source().trace();
  // Nothing tells how a bare stream or a debugger's buffer began.
  return recording != nullptr && filter.keeps_all() && !trace.is_partial &&
         statistics.gaps.errors == 0 && statistics.gaps.breaks == 0 && losses.truncations == 0 &&
         losses.partial_buffers == 0 && losses.collisions == 0 && losses.not_recorded.empty() &&
         !losses.unfinished && std::ranges::none_of(recording->events(), samples_trace) &&
         !recording->is_damaged() &&
         !was_recorded_in_part(*recording, trace.event, losses.instructions_run.has_value());
}

}  // namespace branchline::query::counts
