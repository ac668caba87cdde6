#include "record/filter.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <iterator>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "record/functions.h"

namespace branchline::record {
namespace {

constexpr auto kNowhere = std::string_view::npos;

// The functions that NAME means. NAME #N is the Nth of them, NAME #g the global one, and * is all.
std::vector<NamedFunction> find_symbols(std::string_view text, const std::string& path) {
  const size_t mark = text.find('#');
  const std::string_view name = trim(text.substr(0, mark));
  const std::string_view choice = mark == std::string_view::npos ? "" : trim(text.substr(mark + 1));
  std::vector<NamedFunction> matches =
      path.empty() ? find_in_kernel(name) : find_in_file(path, name);
  if (!choice.empty()) {
    // As in perf, a number counts those that have exactly this name.
    if (std::ranges::any_of(matches, &NamedFunction::is_exact)) {
      std::erase_if(matches, [](const NamedFunction& one) { return !one.is_exact; });
    }
    const bool wants_global = choice == "g" || choice == "G" || choice == "0";
    const uint64_t index =
        wants_global ? std::ranges::find_if(matches, &NamedFunction::is_global) - matches.begin()
                     : parse_unsigned(choice).value_or(0) - 1;
    if (index < matches.size()) return {{.body = matches[index].body}};
  } else if (!matches.empty()) {
    return matches;
  }
  throw Error("there is no function {} in {}", text,
              path.empty() ? "the kernel (name a program with @FILE)" : path);
}

CodeRange find_one(std::string_view text, const std::string& path) {
  const std::vector<NamedFunction> matches = find_symbols(text, path);
  if (matches.size() == 1) return matches[0].body;
  throw Error("--filter: {0} means {1} functions: choose one, as in '{0} #1'", text,
              matches.size());
}

std::string real_path(std::string_view name) {
  char path[PATH_MAX];
  if (realpath(std::string(name).c_str(), path) == nullptr) {
    throw system_error(fmt::format("cannot filter in {}", name));
  }
  // The kernel splits its filters at these.
  if (std::string_view(path).find_first_of(" ,\n") != std::string_view::npos) {
    throw Error("cannot filter in {}: the kernel takes no path with a space or a comma", path);
  }
  return path;
}

bool takes_range(std::string_view action) { return action == "filter" || action == "tracestop"; }

bool is_action(std::string_view word) {
  return word == "filter" || word == "start" || word == "stop" || word == "tracestop";
}

// A function's name can have an @ too, and so can a path.
size_t start_of_file(std::string_view text) {
  for (size_t at = text.find('@'); at != kNowhere; at = text.find('@', at + 1)) {
    if (access(std::string(trim(text.substr(at + 1))).c_str(), F_OK) == 0) return at;
  }
  return text.rfind('@');
}

// A function's name can have a slash, as in "net/http.Get".
size_t start_of_size(std::string_view text, const std::string& path) {
  if (const size_t spaced = text.find(" /"); spaced != kNowhere) return spaced + 1;
  const size_t slash = text.find('/');
  const bool is_name =
      slash != kNowhere && !path.empty() && !find_in_file(path, trim(text)).empty();
  return is_name ? kNowhere : slash;
}

std::vector<CodeRange> find_ranges(std::string_view action, std::string_view text,
                                   const std::string& path) {
  const size_t slash = start_of_size(text, path);
  const std::string_view first = trim(text.substr(0, slash));
  if (first.empty()) throw UsageError("--filter: '{}' needs an address or a function", action);
  const auto address = parse_unsigned(first);
  if (slash != kNowhere) {
    const uint64_t start = address ? *address : find_one(first, path).start;
    const std::string_view last = trim(text.substr(slash + 1));
    const auto size = parse_unsigned(last);
    const CodeRange end = size ? CodeRange{start, *size} : find_one(last, path);
    if (end.start < start) throw Error("--filter: {} lies before {}", last, first);
    return {{start, end.start + end.size - start}};
  }
  if (address) return {{*address, 0}};
  std::vector<CodeRange> ranges;
  for (const NamedFunction& function : find_symbols(first, path)) {
    ranges.push_back(function.body);
    if (takes_range(action)) std::ranges::copy(function.parts, std::back_inserter(ranges));
  }
  return ranges;
}

void resolve_filter(std::string_view action, std::string_view text,
                    std::vector<std::string>& filters) {
  const size_t at = start_of_file(text);
  const std::string path = at == kNowhere ? "" : real_path(trim(text.substr(at + 1)));
  text = trim(text.substr(0, at));
  for (const CodeRange& range : find_ranges(action, text, path)) {
    std::string& filter = filters.emplace_back(
        fmt::format("{} {:#x}", action == "tracestop" ? "stop" : action, range.start));
    if (takes_range(action)) {
      if (range.size == 0)
        throw UsageError("--filter: '{} {}' needs a size after a /", action, text);
      append(filter, "/{:#x}", range.size);
    }
    if (!path.empty()) filter += "@" + path;
  }
}

using Given = std::vector<std::pair<std::string_view, std::string_view>>;  // actions and the rest

void check_actions(const Given& given, const Pmu& pmu, TraceHardware::Filters kinds) {
  const bool has_points = kinds == TraceHardware::Filters::kRangesOrPoints;
  for (const auto& [action, rest] : given) {
    if (has_points ? action == "tracestop" : !takes_range(action)) {
      throw UsageError("--filter: {} has no '{}', only {}", pmu.name(), action,
                       has_points ? "filter, start and stop" : "filter and tracestop");
    }
    if (takes_range(action) != takes_range(given[0].first)) {
      throw UsageError("--filter: {} cannot mix filter with start or stop", pmu.name());
    }
  }
}

}  // namespace

std::string resolve_filters(std::string_view text, const Pmu& pmu, TraceHardware::Filters kinds) {
  if (kinds == TraceHardware::Filters::kNone) {
    throw UsageError("--filter: {} has no address filters", pmu.name());
  }
  // A comma or a space may part two filters, and a name may have either. So each goes from its
  // action to the last word before the next.
  Given given;
  for (const std::string_view part : split(text, ',')) {
    for (const std::string_view word : split(part, ' ')) {
      const bool awaits_start = !given.empty() && given.back().second.empty();
      if (is_action(word) && !awaits_start) {
        given.emplace_back(word, "");
      } else if (given.empty()) {
        throw UsageError("--filter: '{}' is not filter, start, stop or tracestop", word);
      } else {
        std::string_view& rest = given.back().second;
        rest = {awaits_start ? word.data() : rest.data(), word.data() + word.size()};
      }
    }
  }
  if (given.empty()) throw UsageError("--filter: '{}' has no filter", text);
  check_actions(given, pmu, kinds);
  const uint64_t most = pmu.number("nr_addr_filters", 10).value_or(0);
  if (given.size() > most)
    throw Error("{} has {} address filters on this machine", pmu.name(), most);
  std::vector<std::string> filters;
  for (const auto& [action, rest] : given) resolve_filter(action, rest, filters);
  if (filters.size() > most) {
    throw Error(
        "{} has {} address filters on this machine, and these names mean {} pieces of code: choose "
        "one with its parameters, its source file, or as in 'NAME #1'",
        pmu.name(), most, filters.size());
  }
  return fmt::format("{}", fmt::join(filters, ","));
}

}  // namespace branchline::record
