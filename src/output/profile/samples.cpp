#include "output/profile/samples.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "output/profile/line_counts.h"
#include "output/profile/names.h"
#include "output/profile/scale.h"

namespace branchline::output::profile {
namespace {

using symbols::SourceFrame;
using Family = Compiler::Family;

// One function of the binary. Several may be copies of one in the source.
struct Copy {
  uint64_t position;
  SourceFrame frame;
  Compiler producer;
  std::string_view name;
  Samples samples;
};

class LineSampler {
 public:
  LineSampler(const Executed& executed, const Survey& survey, const Compiler& reader)
      : executed_(executed),
        target_(executed.target),
        lines_(target_.source_lines()),
        reader_(reader) {
    for (const uint64_t position : survey.functions()) {
      const SourceFrame frame = lines_.frames_at(position).back();
      const std::string_view name = name_of_function(target_, position, frame);
      if (name.empty()) continue;
      copies_[frame.copy] = {position, frame, Compiler::named(lines_.unit_at(position).producer),
                             name};
    }
    for (auto& [id, copy] : copies_) add_lines(copy);
    for (const Edge& branch : executed.ran.branches()) add_branch(branch);
  }

  SampleProfile finish(Warnings& warnings) const {
    SampleProfile profile;
    Namesakes namesakes;
    for (const auto& [id, copy] : copies_) {
      profile[as_read(copy.name)].add(copy.samples);
      namesakes.add(copy.name, copy.frame.declared_file);
    }
    namesakes.warn(reader_, warnings);
    return profile;
  }

 private:
  // Before version 16, GCC cuts each name at its first dot, and then keeps only one of a name.
  std::string_view as_read(std::string_view name) const {
    const bool cuts = reader_.family == Family::kGcc && !reader_.reads_gcov_3();
    return cuts ? name.substr(0, name.find('.', 1)) : name;
  }

  Discriminator unpack(const Copy& copy, uint32_t discriminator) const {
    const Family family = copy.producer.family;
    const bool is_readers =
        family == reader_.family || (family == Family::kOther && reader_.family == Family::kLlvm);
    return is_readers && reader_.uses_discriminators() ? copy.producer.unpack(discriminator)
                                                       : Discriminator();
  }

  Samples::Line line_of(const Copy& copy, const SourceFrame& frame) const {
    const uint32_t start =
        frame.copy == copy.frame.copy ? copy.frame.declared_line : frame.declared_line;
    return {(frame.at.line - start) & 0xffff, unpack(copy, frame.at.discriminator).base};
  }

  // Adds `weight` to the total of each frame's function.
  Samples& samples_at(Copy& copy, const std::vector<SourceFrame>& frames, uint64_t weight) {
    Samples* samples = &copy.samples;
    samples->total += weight;
    for (size_t i = frames.size() - 1; i > 0; --i) {
      const SourceFrame& callee = frames[i - 1];
      if (callee.is_part_of(frames[i])) continue;
      const auto [known, is_new] = names_.try_emplace(callee.copy);
      if (is_new) known->second = symbol_of_inlined(target_, copy.position, callee);
      const std::string_view name = known->second.empty() ? callee.name : known->second;
      samples = &samples->inlined[{line_of(copy, frames[i]), as_read(name)}];
      samples->total += weight;
    }
    return *samples;
  }

  static bool are_named(const std::vector<SourceFrame>& frames) {
    return std::none_of(frames.begin(), frames.end() - 1,
                        [](const auto& one) { return one.name.empty(); });
  }

  // Lines that did not run are listed too: without a count, the compiler would guess one.
  void add_lines(Copy& copy) {
    const std::vector<symbols::LineRow> rows = lines_.rows_of_function(copy.position);
    // GCC does not say where the functions that it makes for OpenMP are declared.
    if (copy.frame.declared_line == 0 && copy.producer.family == Family::kGcc) {
      const auto first =
          std::ranges::find(rows, copy.frame.entry.value_or(0), &symbols::LineRow::start);
      if (first != rows.end()) copy.frame.declared_line = first->source.line;
    }
    const Unpack unpacked = [&](uint32_t packed) { return unpack(copy, packed); };
    for (const LineCount& line : count_lines(executed_, rows, copy.producer, unpacked).lines) {
      if (line.is_guess || !are_named(line.frames)) continue;
      Samples& samples = samples_at(copy, line.frames, line.bytes);
      // Code that was merged from several lines has line 0, wherever in the function it is.
      if (line.frames[0].at.line == 0) continue;
      // The compiler gives a count to every call that it finds at one place, so those do not add
      // up.
      uint64_t& count = samples.lines[line_of(copy, line.frames[0])].count;
      count = std::max(count, line.count);
    }
  }

  Copy* copy_of(const std::vector<SourceFrame>& frames) {
    const auto found = frames.empty() ? copies_.end() : copies_.find(frames.back().copy);
    return found != copies_.end() ? &found->second : nullptr;
  }

  void add_callee(uint64_t from, std::string_view name, uint64_t count) {
    const auto frames = lines_.frames_at(from);
    if (Copy* caller = copy_of(frames); caller != nullptr && are_named(frames)) {
      if (frames[0].at.line == 0) return;
      samples_at(*caller, frames, 0).lines[line_of(*caller, frames[0])].callees[as_read(name)] +=
          count;
    }
  }

  // A compiler that saw only some targets of an indirect call would take them for all.
  void add_departure(const Edge& branch) {
    if (!target_.branches_indirectly(branch.from)) return;
    uint64_t rest = branch.count;
    for (const auto& [name, count] : executed_.ran.callees_outside(branch.from)) {
      add_callee(branch.from, name, count);
      rest -= std::min(rest, count);
    }
    if (rest != 0) add_callee(branch.from, "[unknown]", rest);
  }

  void add_branch(const Edge& branch) {
    if (branch.to == kOutside) return add_departure(branch);
    const auto* function = target_.functions().at(branch.to).function;
    if (function == nullptr || function->start != branch.to) return;
    if (target_.jumps_within_function(branch) || is_split_part(function->linkage_name)) return;
    if (Copy* callee = copy_of(lines_.frames_at(branch.to))) {
      callee->samples.entries += branch.count;
      add_callee(branch.from, callee->name, branch.count);
    } else if (target_.branches_indirectly(branch.from)) {
      const std::string_view name = original_name(function->linkage_name);
      add_callee(branch.from, name.empty() ? "[unknown]" : name, branch.count);
    }
  }

  const Executed& executed_;
  const Target& target_;
  const symbols::SourceLines& lines_;
  Compiler reader_;
  std::map<uint64_t, Copy> copies_;                       // by SourceFrame::copy
  std::unordered_map<uint64_t, std::string_view> names_;  // of inlined copies, likewise
};

// Totals are sums of bytes, for which the readers have 64 bits.
void for_each_count(Samples& samples, bool with_totals, const auto& visit) {
  visit(samples.entries);
  if (with_totals) visit(samples.total);
  for (auto& [line, body] : samples.lines) {
    visit(body.count);
    for (auto& [name, count] : body.callees) visit(count);
  }
  for (auto& [call, callee] : samples.inlined) for_each_count(callee, with_totals, visit);
}

}  // namespace

void Samples::add(const Samples& other) {
  entries += other.entries;
  total += other.total;
  for (const auto& [line, body] : other.lines) {
    Body& sum = lines[line];
    sum.count += body.count;
    for (const auto& [name, count] : body.callees) sum.callees[name] += count;
  }
  for (const auto& [call, callee] : other.inlined) inlined[call].add(callee);
}

void fit(SampleProfile& profile, uint64_t limit, uint64_t largest, Warnings& warnings) {
  for (auto& [name, samples] : profile) {
    for_each_count(samples, false, [&](uint64_t count) { largest = std::max(largest, count); });
  }
  if (largest <= limit) return;
  const Scale scale(largest, limit, warnings);
  for (auto& [name, samples] : profile) {
    for_each_count(samples, true, [&](uint64_t& count) { scale.apply(count); });
  }
}

SampleProfile sample_profile(const Executed& executed, const Survey& survey, const Compiler& reader,
                             uint64_t limit, Warnings& warnings) {
  survey.check_for(reader.family, warnings);
  SampleProfile profile = LineSampler(executed, survey, reader).finish(warnings);
  fit(profile, limit, 0, warnings);
  return profile;
}

}  // namespace branchline::output::profile
