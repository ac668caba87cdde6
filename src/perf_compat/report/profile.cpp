#include "perf_compat/report/profile.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>
#include <variant>

#include "perf_compat/report/instruction_counts.h"
#include "perf_compat/report/stable_map.h"
#include "perfdata/event.h"
#include "symbols/function_table.h"

namespace branchline::perf_compat::report {
namespace {

using perfdata::CpuMode;

struct Hash {
  size_t operator()(const FunctionOrAddress& place) const {
    return mix(bits(place.symbol) + bits(place.image), place.address + bits(place.source));
  }

  size_t operator()(const std::pair<const FunctionOrAddress*, uint64_t>& code) const {
    return mix(bits(code.first), code.second);
  }

  size_t operator()(const Stack& stack) const {
    uint64_t hash = 0;
    for (const FunctionOrAddress* place : stack) hash = mix(hash, bits(place));
    return hash;
  }

  size_t operator()(const Access& access) const {
    return mix(mix(mix(access.weight, access.data_source), access.address),
               access.physical_address);
  }

  size_t operator()(const Origin& origin) const {
    uint64_t hash = mix(bits(origin.place), origin.thread << 12 ^ origin.cpu);
    hash = mix(hash, bits(origin.stack) ^ bits(origin.source) ^ bits(origin.access));
    return mix(hash, bits(origin.event) ^ bits(origin.comm.text.data()) ^ origin.branch_flags);
  }
};

// Whether a chain opens with the sample's own mode and address, as nearly all do.
bool starts_at_sample(const samples::Sample& sample) {
  const uint64_t context = sample.mode == CpuMode::kUser ? PERF_CONTEXT_USER : PERF_CONTEXT_KERNEL;
  return (sample.mode == CpuMode::kUser || sample.mode == CpuMode::kKernel) &&
         sample.callchain.size() >= 2 && sample.callchain[0] == context &&
         sample.callchain[1] == sample.ip && sample.ip < PERF_CONTEXT_MAX;
}

void count(Tally& tally, const samples::Sample& sample, uint64_t period) {
  tally.weight += {period * sample.repeats, sample.repeats};
  tally.first_time = std::min(tally.first_time, sample.time);
}

}  // namespace

bool precedes(const FunctionOrAddress& left, const FunctionOrAddress& right) {
  const auto facts = [](const FunctionOrAddress& place) {
    using Text = std::string_view;
    const bool named = place.symbol != nullptr;
    const bool mapped = place.image != nullptr;
    return std::tuple(named ? place.symbol->name : Text(), named ? place.symbol->start : 0,
                      place.address, mapped ? place.image->file().index + 1 : 0,
                      place.relative_address, place.mode, Text(place.source_name().line));
  };
  return facts(left) < facts(right);
}

struct Profile::Part {
  explicit Part(symbols::ImageStore& images) : instructions(images) {}

  InstructionCounts instructions;
  StableMap<FunctionOrAddress, std::monostate, Hash> places;
  StableMap<std::pair<const FunctionOrAddress*, uint64_t>, Stack, Hash> with_source;  // by position
  StableMap<Stack, std::monostate, Hash> stacks;
  StableMap<Access, std::monostate, Hash> accesses;
  StableMap<Origin, Tally, Hash> tallies;
};

Profile::Profile(const Settings& settings, symbols::ImageStore& images, SourcePlaces& sources)
    : settings_(settings),
      wants_cpu_(settings.has(Key::kCpu)),
      wants_stacks_(settings.children || settings.graph.style != CallGraphSettings::Style::kNone),
      wants_access_(settings.memory || std::ranges::any_of(settings.keys, is_about_access)),
      looks_at_each_address_(settings.hides_unresolved || sources.adds_anything()),
      images_(images),
      sources_(sources) {
  parts_.push_back(std::make_unique<Part>(images));
}

Profile::~Profile() = default;

const FunctionOrAddress* Profile::intern(const symbols::Location& location) {
  const FunctionOrAddress place = FunctionOrAddress::of(location);
  if (last_.place != nullptr && *last_.place == place) return last_.place;
  return &parts_[0]->places[place].first;
}

std::span<const FunctionOrAddress* const> Profile::places_at(const symbols::Location& location,
                                                             bool is_return_address) {
  plain_place_ = intern(location);
  if (!sources_.adds_anything() || location.image == nullptr) return {&plain_place_, 1};
  const uint64_t position = location.relative_address - (is_return_address ? 1 : 0);
  Stack& places = parts_[0]->with_source[{plain_place_, position}].second;
  if (!places.empty()) return places;
  for (const FunctionOrAddress& place : sources_.expand(*plain_place_, position)) {
    places.push_back(&parts_[0]->places[place].first);
  }
  return places;
}

// A function that only the unwind table knows has no name either.
bool Profile::is_hidden(const symbols::Location& location) const {
  return settings_.hides_unresolved &&
         (location.image == nullptr || location.image->find_symbol(location.position()) == nullptr);
}

bool Profile::has_same_callers(const samples::Sample& sample) const {
  return sample.callchain.size() == last_chain_.size() && starts_at_sample(sample) &&
         sample.thread->memory.version == last_version_ && sample.callchain[0] == last_chain_[0] &&
         std::equal(last_chain_.begin() + 2, last_chain_.end(), sample.callchain.begin() + 2);
}

const Stack* Profile::stack_of(const samples::Sample& sample,
                               std::span<const FunctionOrAddress* const> own) {
  const size_t last_own = std::exchange(own_frames_, own.size());
  if (has_same_callers(sample)) {
    if (last_.stack != nullptr && std::ranges::equal(own, std::span(stack_).first(last_own))) {
      return last_.stack;
    }
    if (own.size() > last_own) stack_.insert(stack_.begin(), own.size() - last_own, nullptr);
    if (own.size() < last_own)
      stack_.erase(stack_.begin(), stack_.begin() + (last_own - own.size()));
    std::ranges::copy(own, stack_.begin());
  } else {
    resolver_->resolve_callchain(sample.thread->memory, sample.callchain, SIZE_MAX, frames_);
    stack_.clear();
    for (const symbols::Location& frame : frames_) {
      if (is_hidden(frame)) continue;
      for (const auto* place : places_at(frame, &frame != frames_.data())) stack_.push_back(place);
    }
    last_chain_.clear();
    if (stack_.empty()) return nullptr;
    if (starts_at_sample(sample)) {
      last_chain_.assign(sample.callchain.begin(), sample.callchain.end());
    }
    last_version_ = sample.thread->memory.version;
  }
  return &parts_[0]->stacks[stack_].first;
}

// Only what a key needs, since each distinct access takes memory.
const Access* Profile::access_of(const samples::Sample& sample) {
  const auto if_shown = [&](Key key, Key other, uint64_t value) {
    return settings_.has(key) || settings_.has(other) ? value : 0;
  };
  const uint64_t address = if_shown(Key::kDataSymbol, Key::kDataDso, sample.addr);
  const symbols::Location& data = resolver_->resolve(sample.thread->memory, address, sample.mode);
  const Access access = {
      .weight = if_shown(Key::kLocalWeight, Key::kWeight, sample.weight),
      .data_source = sample.data_src,
      .address = address,
      .physical_address = settings_.has(Key::kPhysicalAddress) ? sample.phys_addr : 0,
      .symbol_offset = data.symbol_offset,
      .latency = sample.instruction_latency,
      .place = intern(data)};
  return &parts_[0]->accesses[access].first;
}

Origin Profile::origin_of(const samples::Sample& sample) const {
  const history::Thread& thread = *sample.thread;
  Origin origin = {sample.event, thread.identity, {thread.backdated_comm},
                   thread.pid,   thread.tid,      wants_cpu_ ? sample.cpu : -1,
                   sample.hidden};
  origin.sample_mode = sample.mode;
  return origin;
}

// These may come added up by block, with a time that depends on the chunks, so it is ignored.
bool Profile::is_bare_instruction(const samples::Sample& sample) const {
  return sample.event->index >= settings_.recorded_events && sample.callchain.empty() &&
         !wants_access_ && !settings_.branches &&
         sample.event->attr.config == PERF_COUNT_HW_INSTRUCTIONS;
}

void Profile::add_instructions(samples::Sample& sample, std::span<const uint16_t> starts) {
  if (is_bare_instruction(sample) && !looks_at_each_address_) {
    return parts_[0]->instructions.add(origin_of(sample), sample, starts);
  }
  const uint64_t first = sample.ip;
  for (const uint16_t start : starts) {
    sample.ip = first + start;
    add(sample);
  }
}

void Profile::add(const samples::Sample& sample) {
  Origin origin = origin_of(sample);
  const bool is_bare = is_bare_instruction(sample);
  if (is_bare && !looks_at_each_address_) {
    return parts_[0]->instructions.add(origin, sample, std::array<uint16_t, 1>{0});
  }
  if (!resolver_) resolver_.emplace(images_, symbols::resolve_function);
  if (wants_access_) origin.access = access_of(sample);
  if (settings_.branches) return add_branches(sample, origin);

  const symbols::Location& location =
      resolver_->resolve(sample.thread->memory, sample.ip, sample.mode);
  if (is_hidden(location)) return;
  const auto own = places_at(location);
  origin.place = own[0];
  if (wants_stacks_ && !sample.callchain.empty()) origin.stack = stack_of(sample, own);
  if (origin != last_) {
    last_ = origin;
    last_tally_ = &parts_[0]->tallies[origin].second;
  }
  count(*last_tally_, sample,
        settings_.memory ? std::max<uint64_t>(sample.weight, 1) : sample.period);
  if (is_bare) last_tally_->first_time = Tally().first_time;
}

void Profile::add_branches(const samples::Sample& sample, Origin origin) {
  uint64_t wanted_flags = settings_.has(Key::kCycles) ? kCyclesMask << kCyclesShift : 0;
  if (settings_.has(Key::kMispredict)) wanted_flags |= kPredictionMask;
  for (const perfdata::BranchEntry& branch : sample.branches) {
    const auto place_at = [&](uint64_t address) {
      const symbols::Location& end = resolver_->resolve_anywhere(sample.thread->memory, address);
      return is_hidden(end) ? nullptr : places_at(end)[0];
    };
    origin.source = place_at(branch.from);
    origin.place = place_at(branch.to);
    if (origin.source == nullptr || origin.place == nullptr) continue;
    origin.branch_flags = branch.flags & wanted_flags;
    count(parts_[0]->tallies[origin].second, sample, 1);
  }
}

void Profile::merge(Profile&& other) {
  for (auto& part : other.parts_) parts_.push_back(std::move(part));
  other.parts_.clear();
}

void Profile::tell_apart() {
  if (!settings_.has(Key::kSymbol) && !settings_.branches && !wants_stacks_) return;
  StableMap<FunctionOrAddress, const symbols::Symbol*, Hash> functions;
  const auto note = [&](const FunctionOrAddress& place) {
    if (place.symbol != nullptr) functions[{place.image, place.symbol}];
  };
  for (const auto& part : parts_) {
    for (const auto& [site, weight] : part->instructions.functions()) note(site.place);
    for (const auto& [place, nothing] : part->places) note(place);
  }
  for (const auto& [place, renamed] : functions) {
    const auto& function = static_cast<const symbols::FunctionTable::Function&>(*place.symbol);
    names_.push_back({symbols::Identity::of(*place.image, function), std::string(function.name)});
  }
  // A call graph does not show binaries.
  const bool has_graphs =
      settings_.graph.style != CallGraphSettings::Style::kNone &&
      std::ranges::any_of(parts_, [](const auto& part) { return part->stacks.size() != 0; });
  symbols::tell_apart(names_,
                      (settings_.has(Key::kDso) || settings_.has(Key::kDsoFrom)) && !has_graphs);

  auto name = names_.begin();
  for (auto& [place, renamed] : functions) {
    const std::string_view distinct = name++->name;
    if (distinct == place.symbol->name) continue;
    renamed = &renamed_.emplace_back(*place.symbol);
    renamed_.back().name = distinct;
  }
  if (renamed_.empty()) return;
  const auto rename = [&](const FunctionOrAddress& place) {
    if (place.symbol == nullptr) return;
    if (const symbols::Symbol* renamed = functions[{place.image, place.symbol}].second)
      place.symbol = renamed;
  };
  for (const auto& part : parts_) {
    for (const auto& [site, weight] : part->instructions.functions()) rename(site.place);
    for (const auto& [place, nothing] : part->places) rename(place);
  }
}

bool Profile::empty() const {
  return std::ranges::all_of(parts_, [](const auto& part) {
    return part->tallies.size() == 0 && part->instructions.functions().size() == 0 &&
           part->instructions.addresses().counts.empty();
  });
}

void Profile::for_each(const Visit& visit) const {
  for (const auto& part : parts_) {
    for (const auto& [origin, tally] : part->tallies) visit(origin, *origin.place, tally);
    for (const auto& [site, weight] : part->instructions.functions()) {
      visit(*site.origin, site.place, {weight});
    }
  }
}

std::vector<AddressCounts> Profile::addresses() const {
  std::vector<AddressCounts> all;
  all.reserve(parts_.size());
  for (const auto& part : parts_) all.push_back(part->instructions.addresses());
  return all;
}

}  // namespace branchline::perf_compat::report
