#include "record/filter.h"

#include <elf.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "code/binary.h"
#include "code/demangle.h"
#include "record/existing.h"
#include "record/host.h"

namespace branchline::record {
namespace {

struct Range {
  uint64_t start;  // an offset in a file, or an address in the kernel
  uint64_t size;
  bool global;
};

// The functions of one name, by their start.
using Matches = std::map<uint64_t, Range>;

Matches find_in_file(const code::Binary& binary, std::string_view name) {
  Matches matches;
  for (const auto& table : binary.sections()) {
    if (table.type != SHT_SYMTAB && table.type != SHT_DYNSYM) continue;
    for (const auto& symbol : binary.symbols(table)) {
      if (symbol.type != STT_FUNC || symbol.section == SHN_UNDEF) continue;
      if (symbol.name != name &&
          (!symbol.name.starts_with("_Z") || code::demangle(symbol.name) != name)) {
        continue;
      }
      const code::Segment* segment = binary.segment_at(symbol.value);
      if (segment == nullptr) continue;
      const uint64_t offset = symbol.value - segment->address + segment->file_offset;
      matches[offset] = {offset, symbol.size, symbol.binding != STB_LOCAL};
    }
  }
  return matches;
}

// A kernel function reaches to the next one.
Matches find_in_kernel(std::string_view name) {
  Matches matches;
  std::vector<uint64_t> starts;
  read_kernel_symbols([&](uint64_t address, char type, std::string_view symbol) {
    if (address == 0) throw Error("the kernel's addresses are hidden (kernel.kptr_restrict)");
    if (std::string_view("tTwW").find(type) == std::string_view::npos) return true;
    starts.push_back(address);
    if (symbol == name) matches[address] = {address, 0, type == 'T' || type == 'W'};
    return true;
  });
  if (starts.empty()) throw Error("cannot read /proc/kallsyms");
  std::sort(starts.begin(), starts.end());
  if (name == "*") {
    return {{0, {starts.front(), starts.back() + page_size() - starts.front(), true}}};
  }
  for (auto& [start, range] : matches) {
    const auto next = std::upper_bound(starts.begin(), starts.end(), start);
    range.size = next != starts.end() ? *next - start : page_size();
  }
  return matches;
}

// NAME, NAME #N for the Nth of that name, NAME #g for the global one, or * for everything.
Range find_symbol(std::string_view text, const std::string& path) {
  const size_t mark = text.find('#');
  const std::string_view name = trim(text.substr(0, mark));
  const std::string_view choice = mark == std::string_view::npos ? "" : trim(text.substr(mark + 1));
  Matches matches;
  if (path.empty()) {
    matches = find_in_kernel(name);
  } else {
    const auto binary = code::Binary::open(path);
    if (!binary) throw Error("cannot read {}", path);
    if (name == "*") return {0, binary->bytes().size(), true};
    matches = find_in_file(*binary, name);
  }
  const std::string place = path.empty() ? "the kernel (name a program with @FILE)" : path;
  if (choice.empty() && matches.size() > 1) {
    throw Error("{0} functions are named {1} in {2}: choose one with '{1} #1' to '{1} #{0}'",
                matches.size(), name, place);
  }
  const bool wants_global = choice == "g" || choice == "G" || choice == "0";
  uint64_t position = 0;
  for (const auto& [start, range] : matches) {
    ++position;
    if (choice.empty() || (wants_global ? range.global : parse_unsigned(choice) == position)) {
      return range;
    }
  }
  throw Error("there is no function {} in {}", text, place);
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

bool is_action(std::string_view word) {
  return word == "filter" || word == "start" || word == "stop" || word == "tracestop";
}

std::string resolve_filter(std::string_view action, std::string_view text) {
  const size_t at = text.find('@');
  const std::string path = at == std::string_view::npos ? "" : real_path(trim(text.substr(at + 1)));
  text = text.substr(0, at);
  const size_t slash = text.find('/');
  const std::string_view first = trim(text.substr(0, slash));
  if (first.empty()) throw UsageError("--filter: '{}' needs an address or a function", action);

  const auto address = parse_unsigned(first);
  Range range = address ? Range{*address} : find_symbol(first, path);
  if (slash != std::string_view::npos) {
    const std::string_view last = trim(text.substr(slash + 1));
    const auto size = parse_unsigned(last);
    const Range end = size ? Range{range.start, *size} : find_symbol(last, path);
    if (end.start < range.start) throw Error("--filter: {} lies before {}", last, first);
    range.size = end.start + end.size - range.start;
  }

  std::string filter =
      fmt::format("{} {:#x}", action == "tracestop" ? "stop" : action, range.start);
  if (action == "filter" || action == "tracestop") {
    if (range.size == 0) {
      throw UsageError("--filter: '{} {}' needs a size after a /", action, first);
    }
    append(filter, "/{:#x}", range.size);
  }
  return path.empty() ? filter : filter + "@" + path;
}

}  // namespace

std::string resolve_filters(std::string_view text, const Pmu& pmu) {
  // A comma or a space may part two filters, so each begins at its action.
  std::vector<std::pair<std::string_view, std::string>> filters;
  for (const std::string_view part : split(text, ',')) {
    for (const std::string_view word : split(part, ' ')) {
      const bool awaits_start = !filters.empty() && filters.back().second.empty();
      if (is_action(word) && !awaits_start) {
        filters.emplace_back(word, "");
      } else if (filters.empty()) {
        throw UsageError("--filter: '{}' is not filter, start, stop or tracestop", word);
      } else {
        append(filters.back().second, " {}", word);
      }
    }
  }
  const uint64_t most = pmu.number("nr_addr_filters", 10).value_or(0);
  if (filters.size() > most) {
    throw Error("{} has {} address filters on this machine", pmu.name(), most);
  }
  std::string resolved;
  for (const auto& [action, rest] : filters) {
    append(resolved, "{}{}", resolved.empty() ? "" : ",", resolve_filter(action, rest));
  }
  return resolved;
}

std::optional<uint64_t> find_function(int32_t process, const std::string& name) {
  for (const CodeMap& map : read_code_maps(process)) {
    const auto binary = open_mapped_file(process, map.path);
    if (!binary) continue;
    for (const auto& [offset, range] : find_in_file(*binary, name)) {
      if (offset - map.offset < map.size) return map.start + offset - map.offset;
    }
  }
  return std::nullopt;
}

}  // namespace branchline::record
