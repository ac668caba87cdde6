#include "output/report/instruction_counts.h"

namespace branchline::output::report {

size_t InstructionCounts::Hash::operator()(const Key& key) const {
  return mix(mix(bits(key.origin), bits(key.place.symbol)), key.place.address);
}

size_t InstructionCounts::Hash::operator()(const Origin& origin) const {
  return mix(mix(bits(origin.comm.text.data()), origin.thread), origin.cpu);
}

const InstructionCounts::Stretch& InstructionCounts::stretch_at(const analysis::Sample& sample,
                                                                uint64_t address) {
  constexpr size_t kRecent = 1 << 12;
  constexpr uint64_t kFunctionAlignment = 16;
  const history::Memory& memory = sample.thread->memory;
  const auto holds_it = [&](const Stretch& stretch) {
    return address - stretch.first < stretch.size && stretch.key.origin == origin_ &&
           stretch.version == memory.version;
  };
  if (holds_it(stretch_)) return stretch_;
  recent_.resize(kRecent);
  Stretch& recent = recent_[mix(0, address / kFunctionAlignment) % kRecent];
  if (!holds_it(recent)) {
    const code::Location location = code::resolve(images_, memory, address, sample.mode);
    recent = {{origin_, Place::of(location)}, memory.version, address, location.reach};
    if (location.symbol != nullptr) recent.weight = &counts_[recent.key].second;
  }
  return stretch_ = recent;
}

void InstructionCounts::add(const Origin& origin, const analysis::Sample& sample,
                            std::span<const uint16_t> starts) {
  if (origin_ == nullptr || *origin_ != origin) origin_ = &origins_[origin].first;
  const Weight weight{sample.period * sample.repeats, sample.repeats};
  for (const uint16_t start : starts) {
    const uint64_t address = sample.ip + start;
    const Stretch& stretch = stretch_at(sample, address);
    if (stretch.weight != nullptr) {
      *stretch.weight += weight;
      continue;
    }
    Key key = stretch.key;
    key.place.address = address;
    key.place.relative_address += address - stretch.first;
    counts_[key].second += weight;
  }
}

}  // namespace branchline::output::report
