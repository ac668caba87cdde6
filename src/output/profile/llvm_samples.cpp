#include "output/profile/llvm_samples.h"

#include <algorithm>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/names.h"
#include "output/profile/outline.h"
#include "output/profile/probes.h"
#include "output/profile/scale.h"

namespace branchline::output::profile {
namespace {

using query::contexts::Call;
using query::contexts::ContextCounts;
using query::contexts::ContextTree;
using query::contexts::Stretch;
using Stretches = std::vector<Stretch>;
using CodeByFunction = std::map<uint64_t, Stretches>;  // by where it starts

constexpr Samples::Line kEntryProbe = {1, 0};
constexpr std::string_view kUnknownCallee = "[unknown]";

void divide_by_function(const Target& target, const Stretches& code, CodeByFunction& functions) {
  symbols::FunctionTable::Part part{};
  Stretches* own = nullptr;
  for (const auto& [start, end, count] : code) {
    for (uint64_t at = start; at < end && at < target.image().bytes().size(); at = part.end) {
      if (at - part.start >= part.end - part.start) {
        part = target.functions().at(at);
        own = part.function != nullptr ? &functions[part.function->start] : nullptr;
      }
      if (own != nullptr) own->push_back({at, std::min(end, part.end), count});
    }
  }
}

// Adds the code that ran in a function to its Samples.
class SampleFiller {
 public:
  SampleFiller(const Executed& executed, bool by_probes, bool has_contexts, Warnings& warnings)
      : target_(executed.target), profile_{{}, by_probes, has_contexts} {
    Stretches code;
    for (const auto& [first, last, count] : executed.ran.ranges(target_)) {
      code.push_back({first, last + 1, count});
    }
    divide_by_function(target_, query::contexts::flattened(code), all_code_);
    std::vector<uint64_t> starts;
    starts.reserve(all_code_.size());
    for (const auto& [start, stretches] : all_code_) starts.push_back(start);
    outlines_ = outlines_of(target_, starts, by_probes, warnings);
  }

  // Of those that ran, the number in functions that have an outline.
  uint64_t described_instructions(const Executed& executed) const {
    uint64_t sum = 0;
    symbols::FunctionTable::Part part{};
    bool is_described = false;
    for (const auto& [offset, count] : executed.instructions) {
      if (offset >= part.end) {
        part = target_.functions().at(offset);
        is_described = part.function != nullptr && outlines_.contains(part.function->start);
      }
      sum += is_described ? count : 0;
    }
    return sum;
  }
  const CodeByFunction& all_code() const { return all_code_; }

  const Outline* outline_of(uint64_t start) const {
    const auto found = outlines_.find(start);
    return found != outlines_.end() ? &found->second : nullptr;
  }

  Samples& base_of(const Outline::Copy& copy) {
    return described(profile_.functions[copy.name], copy);
  }

  static Samples& described(Samples& samples, const Outline::Copy& copy) {
    samples.checksum = copy.checksum;
    return samples;
  }

  // Clang would never find a copy whose call is lost, and would take one at probe 0 for the entry.
  Samples& samples_of(const Outline& outline, uint32_t index, Samples& function) {
    if (index == 0) return function;
    const Outline::Copy& copy = outline.copies[index];
    if (copy.has_lost_call) return base_of(copy);
    Samples& caller = samples_of(outline, copy.parent, function);
    Samples& samples = described(caller.inlined[{copy.call, copy.name}], copy);
    samples.was_inlined = true;
    return samples;
  }

  // What did not run is listed too: without a count, the compiler would guess one. `entries` serves
  // where no probe tells.
  void add_code(const Outline& outline, const Stretches& code, uint64_t entries,
                Samples& function) {
    count_slots(outline, code);
    copies_[0].samples = &function;
    for (size_t index = 1; index < copies_.size(); ++index) {
      if (copies_[index].ran) copies_[index].samples = &samples_of(outline, index, function);
    }
    for (size_t slot = 0; slot < counts_.size(); ++slot) {
      const auto [index, line] = outline.slots[slot];
      Counted& copy = copies_[index];
      if (copy.samples == nullptr) continue;
      copy.samples->lines[line].count += counts_[slot];
      if (line < copy.first.first) copy.first = {line, counts_[slot]};
    }
    if (profile_.has_contexts) add_inlined_calls(outline);
    for (size_t index = 0; index < copies_.size(); ++index) {
      const Counted& copy = copies_[index];
      if (copy.samples == nullptr) continue;
      copy.samples->total += copy.total;
      if (outline.copies[index].has_lost_call) copy.samples->entries += copy.first.second;
    }
    const auto [line, count] = copies_[0].first;
    function.entries += profile_.has_probes && line == kEntryProbe ? count : entries;
  }

  // A compiler that saw only some targets of an indirect call would take them for all.
  void add_call(const Outline& outline, const Call& call, uint64_t count, Samples& function) {
    const Outline::Point* const point = outline.call_at(call.site);
    const Outline* const callee = outline_of(call.function);
    if (point == nullptr || (callee == nullptr && !point->is_indirect)) return;
    const auto [copy, line] = outline.slots[point->slot];
    const std::string_view name = callee != nullptr ? callee->copies[0].name : name_of(call);
    samples_of(outline, copy, function).lines[line].callees[name] += count;
  }

  LlvmProfile finish(const Executed& executed, Warnings& warnings) {
    // Clang adds up the contexts that it does not inline.
    fit(profile_.functions, kLargestLlvmCount, executed.counts.largest(), warnings);
    if (profile_.has_probes) note_folding(warnings);
    return std::move(profile_);
  }

 private:
  struct Counted {
    Samples* samples = nullptr;
    bool ran = false;
    uint64_t total = 0;
    // Its first line or probe, whose count stands for its entries.
    std::pair<Samples::Line, uint64_t> first = {{UINT32_MAX, 0}, 0};
  };

  void note_folding(Warnings& warnings) {
    std::vector<uint64_t> folded = folded_functions(target_);
    std::erase_if(folded, [this](uint64_t start) { return !outlines_.contains(start); });
    if (folded.empty()) return;
    profile_.is_folded = true;
    warnings.add(fmt::format(
        "the linker has folded functions that ran ({} groups, the first with {}), so one of each "
        "gets the counts of all, and none is listed as cold; link the build that you trace without "
        "--icf",
        folded.size(), printable(outlines_.at(folded[0]).copies[0].name)));
  }

  // The copies of a probe add up. A line has the count of its most frequent instruction.
  void count_slots(const Outline& outline, const Stretches& code) {
    counts_.assign(outline.slots.size(), 0);
    copies_.assign(outline.copies.size(), {.ran = true});
    // A flat profile lists the copies that did not run too, unless they would go to their bases.
    for (size_t index = 1; index < copies_.size(); ++index) {
      const Outline::Copy& copy = outline.copies[index];
      copies_[index].ran =
          !profile_.has_contexts && !copy.has_lost_call && copies_[copy.parent].ran;
    }
    const auto end = outline.points.end();
    for (const Stretch& stretch : code) {
      auto point =
          std::ranges::lower_bound(outline.points, stretch.start, {}, &Outline::Point::position);
      for (; point != end && point->position < stretch.end; ++point) {
        uint64_t& count = counts_[point->slot];
        count = profile_.has_probes ? count + stretch.count
                                    : std::max(count, stretch.count * point->factor);
        Counted& copy = copies_[outline.slots[point->slot].copy];
        copy.total += stretch.count;
        copy.ran = true;
      }
    }
    for (size_t index = copies_.size() - 1; index != 0; --index) {
      if (copies_[index].ran) copies_[outline.copies[index].parent].ran = true;
    }
  }

  // With contexts, clang takes a call's count from its caller, whether it was inlined or not.
  void add_inlined_calls(const Outline& outline) {
    std::map<std::pair<uint32_t, Samples::Line>, uint64_t> calls;
    for (size_t index = copies_.size() - 1; index != 0; --index) {
      const Outline::Copy& copy = outline.copies[index];
      Counted& caller = copies_[copy.parent];
      if (caller.samples == nullptr || copy.has_lost_call) continue;
      const uint64_t entries = copies_[index].first.second;
      if (copy.call < caller.first.first) caller.first = {copy.call, entries};
      uint64_t& sum = calls[{copy.parent, copy.call}];
      sum = profile_.has_probes ? sum + entries : std::max(sum, entries);
      if (entries == 0) continue;
      copies_[index].samples->entries += entries;
      caller.samples->lines[copy.call].callees[copy.name] += entries;
      caller.total += entries;
    }
    // The code that prepares a call has its line too.
    for (size_t slot = 0; slot < counts_.size() && !profile_.has_probes; ++slot) {
      const auto call = calls.find({outline.slots[slot].copy, outline.slots[slot].line});
      if (call != calls.end()) call->second -= std::min(call->second, counts_[slot]);
    }
    for (const auto& [call, count] : calls) {
      copies_[call.first].samples->lines[call.second].count += count;
    }
  }

  std::string_view name_of(const Call& call) const {
    const auto* symbol =
        call.function != kOutside ? target_.symbols().find(call.function) : nullptr;
    const std::string_view name =
        original_name(symbol != nullptr ? symbol->linkage_name : std::string_view(call.name));
    // A JIT's names may hold anything.
    return name.empty() || name.find_first_of(" :[") != name.npos ? kUnknownCallee : name;
  }

  const Target& target_;
  LlvmProfile profile_;
  CodeByFunction all_code_;
  Outlines outlines_;
  std::vector<uint64_t> counts_;  // by slot
  std::vector<Counted> copies_;
};

// Null if lines describe more of what ran. A program that was built without probes may be linked
// with a library that has some.
std::unique_ptr<SampleFiller> filler_by_probes(const Executed& executed, bool has_contexts,
                                               Warnings& warnings) {
  const Target& target = executed.target;
  if (target.has_flow_sensitive_discriminators()) {
    throw Error(
        "{} was built with flow-sensitive discriminators (-mllvm -enable-fs-discriminator); use "
        "--format llvm-profgen for it",
        target.name());
  }
  if (!has_probes(target)) return nullptr;
  auto filler = std::make_unique<SampleFiller>(executed, true, has_contexts, warnings);
  const uint64_t described = filler->described_instructions(executed);
  const uint64_t without = executed.total - described;
  if (described <= without) {
    const Survey survey(executed);
    if (described == 0 && (survey.has_probes() || survey.usable() == 0))
      throw Error("{} has no pseudo-probes in the functions that ran", target.name());
    if (survey.usable() > 2 * described) return nullptr;
  }
  // Start-up code and the PLT never have any.
  constexpr uint64_t kMostInStartUp = 1000;
  if (without > executed.total / 10 + kMostInStartUp) {
    warnings.add(fmt::format(
        "{} of the instructions that ran in {} are left out, since their functions have no "
        "pseudo-probes, or have namesakes",
        executed.share(without), target.name()));
  }
  return filler;
}

Survey survey_of_lines(const Executed& executed) {
  Survey survey(executed);
  const Target& target = executed.target;
  if (!survey.has_probes() || has_probes(target)) return survey;
  throw Error(
      "{} was built with -fpseudo-probe-for-profiling, but has lost its section .pseudo_probe; "
      "give the file as it was before it was stripped",
      target.name());
}

uint64_t add_inlined_totals(Samples& samples) {
  for (auto& [call, callee] : samples.inlined) samples.total += add_inlined_totals(callee);
  return samples.total;
}

void add_flat_call(const Executed& executed, const Edge& branch, SampleFiller& filler) {
  const Target& target = executed.target;
  const auto* caller =
      branch.from != kOutside ? target.functions().at(branch.from).function : nullptr;
  const Outline* const outline = caller != nullptr ? filler.outline_of(caller->start) : nullptr;
  const Outline::Point* const point = outline != nullptr ? outline->call_at(branch.from) : nullptr;
  if (point == nullptr) return;
  Samples& samples = filler.base_of(outline->copies[0]);
  uint64_t rest = branch.count;
  if (branch.to == kOutside && point->is_indirect) {
    const auto [copy, line] = outline->slots[point->slot];
    auto& callees = filler.samples_of(*outline, copy, samples).lines[line].callees;
    for (const auto& [name, count] : executed.ran.callees_outside(branch.from)) {
      callees[name] += count;
      rest -= std::min(rest, count);
    }
  }
  if (rest != 0) filler.add_call(*outline, {branch.from, branch.to}, rest, samples);
}

}  // namespace

LlvmProfile flat_llvm_profile(const Executed& executed, Warnings& warnings) {
  const std::unique_ptr<SampleFiller> by_probes = filler_by_probes(executed, false, warnings);
  if (by_probes == nullptr) {
    return {sample_profile(executed, survey_of_lines(executed), {Compiler::Family::kLlvm},
                           kLargestLlvmCount, warnings)};
  }
  SampleFiller& filler = *by_probes;
  for (const auto& [start, code] : filler.all_code()) {
    if (const Outline* outline = filler.outline_of(start)) {
      filler.add_code(*outline, code, executed.counts.at(start),
                      filler.base_of(outline->copies[0]));
    }
  }
  for (const Edge& branch : executed.ran.branches()) add_flat_call(executed, branch, filler);
  LlvmProfile profile = filler.finish(executed, warnings);
  for (auto& [name, samples] : profile.functions) add_inlined_totals(samples);
  return profile;
}

LlvmProfile llvm_profile_by_context(const Executed& executed, const ContextCounts& contexts,
                                    Warnings& warnings) {
  std::unique_ptr<SampleFiller> chosen = filler_by_probes(executed, true, warnings);
  if (chosen == nullptr) {
    survey_of_lines(executed).check_for(Compiler::Family::kLlvm, warnings);
    chosen = std::make_unique<SampleFiller>(executed, false, true, warnings);
  }
  SampleFiller& filler = *chosen;
  const ContextTree& tree = contexts.tree();
  struct Placed {
    const Outline* outline = nullptr;
    Samples* samples = nullptr;
  };
  std::vector<Placed> placed(tree.size());
  for (ContextTree::Node node = 0; node < tree.size(); ++node) {
    const Call& call = tree.call(node);
    const query::contexts::Tally& tally = contexts.tally(node);
    CodeByFunction code;
    divide_by_function(executed.target, tally.code, code);

    if (const Outline* outline = filler.outline_of(call.function)) {
      // Clang can follow a context only through calls that it has compiled, and can inline.
      const auto [caller, callers_samples] = placed[tree.parent(node)];
      const Outline::Point* const point = caller != nullptr ? caller->call_at(call.site) : nullptr;
      Samples* samples = nullptr;
      if (point != nullptr && !outline->is_too_large_to_inline) {
        const auto [copy, line] = caller->slots[point->slot];
        samples = &filler.samples_of(*caller, copy, *callers_samples)
                       .inlined[{line, outline->copies[0].name}];
        SampleFiller::described(*samples, outline->copies[0]);
      } else {
        samples = &filler.base_of(outline->copies[0]);
      }
      placed[node] = {outline, samples};
      filler.add_code(*outline, code[call.function], tally.entries, *samples);
      code.erase(call.function);
      for (const auto& [callee, count] : tally.calls) {
        filler.add_call(*outline, callee, count, *samples);
      }
    }
    for (const auto& [start, stretches] : code) {
      if (const Outline* other = filler.outline_of(start)) {
        filler.add_code(*other, stretches, 0, filler.base_of(other->copies[0]));
      }
    }
  }
  return filler.finish(executed, warnings);
}

}  // namespace branchline::output::profile
