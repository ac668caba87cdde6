#include "record/flight/breakpoints.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/text.h"
#include "record/existing.h"
#include "record/host.h"

namespace branchline::record {
namespace {

constexpr size_t kMostBreakpoints = 4;

}  // namespace

std::map<uint64_t, size_t> Breakpoints::find_in(int32_t pid) {
  std::map<uint64_t, size_t> names;
  for (const CodeMap& map : read_code_maps(pid)) {
    const std::string source = path_of_mapped(pid, map);
    if (source.empty()) continue;
    for (const auto& [offset, name] : places_.in_file(map.path, source)) {
      if (offset - map.offset < map.size) names.emplace(map.start + offset - map.offset, name);
    }
  }
  return names;
}

std::vector<int32_t> Breakpoints::threads_of(int32_t pid) const {
  std::vector<int32_t> threads = list_ids(fmt::format("/proc/{}/task", pid));
  if (doorbell_.inherits()) return threads;
  std::erase_if(threads, [&](int32_t tid) { return !std::ranges::binary_search(threads_, tid); });
  return threads;
}

void Breakpoints::update(int32_t pid, const std::function<void()>& make_room) {
  const std::map<uint64_t, size_t> wanted = find_in(pid);
  if (wanted.empty() && !processes_.contains(pid)) return;
  // Of a process that has just ended no maps are left, but hits may be waiting.
  if (wanted.empty() && read_code_maps(pid).empty()) return;
  Armed& armed = processes_[pid];
  std::erase_if(armed, [&](const auto& entry) { return !wanted.contains(entry.first); });
  for (const auto& [address, name] : wanted) {
    if (armed.contains(address)) continue;
    if (armed.size() == kMostBreakpoints) {
      throw Error(
          "--trigger means {} places, and a processor has {} breakpoints: add a function's "
          "parameters, its source file or its binary",
          wanted.size(), kMostBreakpoints);
    }
    make_room();
    Event event{.name = "the trigger", .attr = code_breakpoint(address)};
    event.attr.exclude_kernel = event.attr.exclude_hv = event.attr.remove_on_exec = 1;
    const auto breakpoint = std::make_shared<Breakpoint>(Breakpoint{name});
    armed[address] = breakpoint;
    for (const int32_t thread : threads_of(pid)) {
      std::ranges::move(doorbell_.open(event, thread), std::back_inserter(breakpoint->events));
    }
  }
}

bool Breakpoints::is_complete(int32_t pid) const {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return false;
  std::vector<bool> has(places_.names().size());
  for (const auto& [address, breakpoint] : process->second) has[breakpoint->name] = true;
  return std::ranges::count(has, false) == 0 || process->second.size() == kMostBreakpoints;
}

void Breakpoints::inherit(int32_t child, int32_t parent) {
  processes_.erase(child);
  if (const auto found = processes_.find(parent); found != processes_.end()) {
    processes_.emplace(child, found->second);
  }
}

std::vector<int32_t> Breakpoints::processes() const {
  std::vector<int32_t> pids;
  pids.reserve(processes_.size());
  for (const auto& [pid, armed] : processes_) pids.push_back(pid);
  return pids;
}

const std::string* Breakpoints::name_of(int32_t pid, uint64_t id) const {
  const auto own = processes_.find(pid);
  for (const auto& [owner, armed] : processes_) {
    // The record of a child's start may have been lost.
    if (own != processes_.end() && owner != pid) continue;
    for (const auto& [address, breakpoint] : armed) {
      if (std::ranges::count(breakpoint->events, id, &Doorbell::Opened::id) != 0) {
        return &places_.names()[breakpoint->name];
      }
    }
  }
  return nullptr;
}

}  // namespace branchline::record
