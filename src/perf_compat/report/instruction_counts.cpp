#include "perf_compat/report/instruction_counts.h"

#include <algorithm>
#include <numeric>

#include "perf_compat/report/address_rows.h"

namespace branchline::perf_compat::report {
namespace {

constexpr size_t kHints = 1 << 14;

}  // namespace

size_t InstructionCounts::Hash::operator()(const Site& site) const {
  return mix(mix(bits(site.origin), bits(site.place.symbol) + bits(site.place.image)),
             site.place.address);
}

size_t InstructionCounts::Hash::operator()(const Origin& origin) const {
  return mix(mix(bits(origin.comm.text.data()), origin.thread), origin.cpu);
}

bool InstructionCounts::holds(const Stretch& stretch, const samples::Sample& sample,
                              uint64_t address) const {
  return address - stretch.first < stretch.size && stretch.origin == origin_ &&
         stretch.version == sample.thread->memory.version;
}

void InstructionCounts::enter_stretch(const samples::Sample& sample, uint64_t address) {
  constexpr size_t kRecent = 1 << 12;
  constexpr uint64_t kFunctionAlignment = 16;
  recent_.resize(kRecent);
  Stretch& recent = recent_[address / kFunctionAlignment % kRecent];
  if (!holds(recent, sample, address)) {
    const history::Memory& memory = sample.thread->memory;
    const symbols::Location location =
        symbols::resolve_function(images_, memory, address, sample.mode);
    recent = {origin_, memory.version, address, location.reach};
    if (location.symbol != nullptr) {
      recent.function = &functions_[{origin_, FunctionOrAddress::of(location)}].second;
    } else {
      recent.bias = address - location.relative_address;
      auto& [site, number] =
          site_numbers_[{origin_, {location.image, nullptr, recent.bias, 0, location.mode}}];
      if (site_numbers_.size() > sites_.size()) {
        number = sites_.size();
        sites_.push_back(&site);
      }
      recent.site = number;
    }
  }
  stretch_ = recent;
}

// A table of all addresses would miss the cache for each. So one that the hints do not find is
// listed again, and the list is tidied whenever it is full.
inline void InstructionCounts::add_address(const AddressCount& count) {
  if (addresses_.size() == addresses_.capacity()) make_room();
  Hint& hint = hints_[count.address % kHints];
  const auto address = static_cast<uint32_t>(count.address);
  if (hint.address == address && hint.position < addresses_.size()) {
    AddressCount& known = addresses_[hint.position];
    if (known.address == count.address && known.site == count.site) {
      known.weight += count.weight;
      return;
    }
  }
  hint = {address, static_cast<uint32_t>(addresses_.size())};
  addresses_.push_back(count);
}

void InstructionCounts::make_room() {
  constexpr size_t kLeastRoom = 1 << 19;
  std::pmr::vector<AddressCount> spare(huge_pages());
  std::vector<uint32_t> groups(sites_.size());
  std::iota(groups.begin(), groups.end(), 0);
  add_up(addresses_, spare, groups);
  addresses_.reserve(std::max(kLeastRoom, 2 * addresses_.size()));
  hints_.resize(kHints);
}

void InstructionCounts::add(const Origin& origin, const samples::Sample& sample,
                            std::span<const uint16_t> starts) {
  if (origin_ == nullptr || *origin_ != origin) origin_ = &origins_[origin].first;
  const Weight weight{sample.period * sample.repeats, sample.repeats};
  while (!starts.empty()) {
    const uint64_t address = sample.ip + starts[0];
    if (!holds(stretch_, sample, address)) enter_stretch(sample, address);
    const auto is_inside = [&](uint16_t start) {
      return sample.ip + start - stretch_.first < stretch_.size;
    };
    const size_t count = is_inside(starts.back())
                             ? starts.size()
                             : std::ranges::find_if_not(starts, is_inside) - starts.begin();
    if (stretch_.function != nullptr) {
      *stretch_.function += {count * weight.period, count * weight.samples};
    } else {
      const uint64_t first = sample.ip - stretch_.bias;
      const uint32_t site = stretch_.site;
      for (const uint16_t start : starts.first(count)) add_address({first + start, weight, site});
    }
    starts = starts.subspan(count);
  }
}

}  // namespace branchline::perf_compat::report
