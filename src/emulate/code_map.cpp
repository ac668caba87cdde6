#include "emulate/code_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "emulate/protocol.h"

namespace branchline::emulate {
namespace {

size_t identity_of(const Mapping& mapping) {
  if (!mapping.is_elf) return 0;
  const std::string id(mapping.build_id.begin(), mapping.build_id.end());
  const std::string text =
      fmt::format("{} {} {} {}", mapping.start - mapping.offset, mapping.inode, id, mapping.path);
  return std::hash<std::string>()(text) | 1;
}

}  // namespace

CodeMap::Change CodeMap::date(CodeTimes& times, bool replaces, uint64_t earliest) {
  uint64_t time = std::max(earliest, times.valid_from);
  if (replaces) time = std::max({time, times.last_used, last_fork_});
  times.valid_from = time + kCyclesApart;
  last_change_ = std::max(last_change_, times.valid_from);
  return {times.valid_from, replaces};
}

CodeMap::Change CodeMap::map(const Mapping& mapping, uint64_t earliest) {
  const AddressRange range{mapping.start, mapping.end};
  Code added{identity_of(mapping)};
  CodeTimes& times = times_of(added);
  bool replaces = false;
  for (auto& [end, entry] : code_.overlapping(range)) {
    const CodeTimes& old = times_of(entry.value);
    times = {std::max(times.valid_from, old.valid_from), std::max(times.last_used, old.last_used)};
    replaces = replaces || added.identity == 0 || entry.value.identity != added.identity;
  }
  const Change change = date(times, replaces, earliest);
  code_.put(range, added);
  std::erase_if(triggers_, [&](const Keeper::Place& place) {
    return place.address - range.start < range.end - range.start;
  });
  return change;
}

void CodeMap::add_triggers(const std::vector<Keeper::Place>& places) {
  triggers_.insert(triggers_.end(), places.begin(), places.end());
  std::ranges::stable_sort(triggers_, {}, &Keeper::Place::address);
}

CodeMap::Change CodeMap::regenerate(uint64_t earliest) { return date(generated_, true, earliest); }

uint64_t CodeMap::fork(uint64_t time) {
  time = std::max(time, last_change_);
  last_fork_ = std::max(last_fork_, time);
  return time;
}

CodeMap::TimedRange CodeMap::place_of(uint64_t address) {
  auto* entry = code_.find(address);
  if (entry == nullptr) return {{address, address + 1}, &unmapped_};
  return {entry->range, &times_of(entry->value)};
}

}  // namespace branchline::emulate
