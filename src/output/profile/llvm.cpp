// LLVM's sample profile, as text.

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/formats.h"
#include "output/profile/names.h"
#include "output/profile/samples.h"
#include "output/profile/scale.h"

namespace branchline::output::profile {
namespace {

std::string line_text(const Samples::Line& line) {
  return line.discriminator == 0 ? fmt::format("{}", line.offset)
                                 : fmt::format("{}.{}", line.offset, line.discriminator);
}

void append_samples(std::string& text, const Samples& samples, size_t depth) {
  for (const auto& [line, body] : samples.lines) {
    append(text, "{:{}}{}: {}", "", depth, line_text(line), body.count);
    for (const auto& [name, count] : body.callees) append(text, " {}:{}", on_one_line(name), count);
    text += '\n';
  }
  for (const auto& [call, callee] : samples.inlined) {
    append(text, "{:{}}{}: {}:{}\n", "", depth, line_text(call.first), on_one_line(call.second),
           callee.total);
    append_samples(text, callee, depth + 1);
  }
}

// With these options of clang's, discriminators mean something else.
void refuse_other_discriminators(const Target& target, const Survey& survey) {
  const bool has_probes = survey.has_probes() || target.has_section(".pseudo_probe");
  if (target.has_flow_sensitive_discriminators() || has_probes) {
    throw Error("{} was built with {}; use --format llvm-profgen for it", target.name(),
                target.has_flow_sensitive_discriminators()
                    ? "flow-sensitive discriminators (-mllvm -enable-fs-discriminator)"
                    : "pseudo-probes (-fpseudo-probe-for-profiling)");
  }
}

}  // namespace

std::string llvm_text(const Executed& executed, Warnings& warnings) {
  const Survey survey(executed);
  refuse_other_discriminators(executed.target, survey);
  const SampleProfile profile =
      sample_profile(executed, survey, {Compiler::Family::kLlvm}, kLargestLlvmCount, warnings);
  std::vector<std::pair<std::string_view, const Samples*>> order;
  for (const auto& [name, samples] : profile) order.emplace_back(name, &samples);
  std::stable_sort(order.begin(), order.end(),
                   [](const auto& a, const auto& b) { return a.second->total > b.second->total; });
  std::string text;
  for (const auto& [name, samples] : order) {
    append(text, "{}:{}:{}\n", on_one_line(name), samples->total, samples->entries);
    append_samples(text, *samples, 1);
  }
  return text;
}

}  // namespace branchline::output::profile
