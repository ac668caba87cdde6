#include "output/profile/survey.h"

#include <unordered_set>

#include "base/error.h"
#include "base/text.h"

namespace branchline::output::profile {
namespace {

using Family = Compiler::Family;

}  // namespace

bool has_bare_lines(const std::vector<symbols::SourceFrame>& frames) {
  if (frames.empty()) return true;
  const symbols::SourceFrame& function = frames.back();
  return function.declared_line == 0 && !function.has_linkage_name &&
         !function.name.starts_with("__");
}

Survey::Survey(const Executed& executed) : executed_(executed) {
  const symbols::SourceLines& lines = executed.target.source_lines();
  std::unordered_set<uint64_t> seen;
  Compiler producer;
  uint64_t* sum = nullptr;
  uint64_t end = 0;
  for (const auto& [offset, count] : executed.instructions) {
    if (offset >= end) {
      uint64_t reach = UINT64_MAX - offset;
      const auto frames = lines.frames_at(offset, &reach);
      end = offset + reach;
      const symbols::SourceUnit unit = lines.unit_at(offset);
      producer = Compiler::named(unit.producer);
      sum = frames.empty() ? nullptr : &usable_;
      if (producer.family == Family::kLlvm && has_bare_lines(frames)) sum = &with_bare_lines_;
      if (!unit.missing_file.empty()) {
        sum = &in_missing_units_;
        missing_file_ = printable(unit.missing_file);
      }
      if (sum == &usable_ && seen.insert(frames.back().copy).second) functions_.push_back(offset);
      gcc_version_ = std::max(gcc_version_, producer.version);
      has_llvm_ = has_llvm_ || producer.family == Family::kLlvm;
    }
    if (sum != nullptr) *sum += count;
    if (producer.family == Family::kLlvm && !has_probes_) {
      has_probes_ = producer.is_probe(lines.line_at(offset).discriminator);
    }
  }
}

std::string Survey::missing_units() const {
  return fmt::format(
      "{} of the instructions that ran in {} were built with -gsplit-dwarf, and their functions "
      "were not found, such as those in {}; put the .dwo files or a .dwp file beside it",
      executed_.share(in_missing_units_), executed_.target.name(), missing_file_);
}

std::string Survey::bare_lines() const {
  return fmt::format(
      "{} of the instructions that ran in {} have lines but no functions, as with "
      "-gline-tables-only; add -fdebug-info-for-profiling",
      executed_.share(with_bare_lines_), executed_.target.name());
}

void Survey::check_for(Family reader, Warnings& warnings) const {
  const std::string& name = executed_.target.name();
  if (in_missing_units_ + with_bare_lines_ > usable_) {
    throw Error("{}", in_missing_units_ > with_bare_lines_ ? missing_units() : bare_lines());
  }
  if (usable_ == 0) {
    throw Error("{} has no line information for the functions that ran; build it with -g", name);
  }
  if (in_missing_units_ != 0) warnings.add(missing_units());
  if (with_bare_lines_ != 0) warnings.add(bare_lines());
  if (reader == Family::kGcc ? gcc_version_ == 0 && has_llvm_ : gcc_version_ != 0 && !has_llvm_) {
    warnings.add(fmt::format("{} was built with {}, which reads --format {}", name,
                             has_llvm_ ? "clang" : "GCC", has_llvm_ ? "llvm" : "gcc"));
  }
}

void Survey::check_for_coverage(Warnings& warnings) const {
  if (in_missing_units_ != 0) warnings.add(missing_units());
}

}  // namespace branchline::output::profile
