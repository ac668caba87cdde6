// LLVM's sample profile, as text.

#include <algorithm>

#include "base/text.h"
#include "output/profile/llvm_files.h"
#include "output/profile/names.h"

namespace branchline::output::profile {
namespace {

std::string line_text(const Samples::Line& line) {
  return line.discriminator == 0 ? std::to_string(line.offset)
                                 : fmt::format("{}.{}", line.offset, line.discriminator);
}

class LlvmText {
 public:
  explicit LlvmText(const LlvmProfile& profile) : profile_(profile) {}

  void add_function(std::string_view name, const Samples& samples) {
    if (profile_.has_contexts) return add_context(on_one_line(name), samples);
    append(text, "{}:{}:{}\n", on_one_line(name), samples.total, samples.entries);
    add_body(samples, 1);
  }

  std::string text;

 private:
  void add_context(const std::string& context, const Samples& samples) {
    append(text, "[{}]:{}:{}\n", context, samples.total, samples.entries);
    add_body(samples, 1);
    for (const auto& [call, callee] : samples.inlined) {
      add_context(
          fmt::format("{}:{} @ {}", context, line_text(call.first), on_one_line(call.second)),
          callee);
    }
  }

  void add_body(const Samples& samples, size_t depth) {
    for (const auto& [line, body] : samples.lines) {
      text.append(depth, ' ')
          .append(line_text(line))
          .append(": ")
          .append(std::to_string(body.count));
      for (const auto& [name, count] : body.callees)
        append(text, " {}:{}", on_one_line(name), count);
      text += '\n';
    }
    if (!profile_.has_contexts) {
      for (const auto& [call, callee] : samples.inlined) {
        append(text, "{:{}}{}: {}:{}\n", "", depth, line_text(call.first), on_one_line(call.second),
               callee.total);
        add_body(callee, depth + 1);
      }
    }
    if (profile_.has_probes) append(text, "{:{}}!CFGChecksum: {}\n", "", depth, samples.checksum);
    if (profile_.has_contexts && samples.was_inlined) text += " !Attributes: 1\n";
  }

  const LlvmProfile& profile_;
};

}  // namespace

std::string llvm_text(const LlvmProfile& profile) {
  std::vector<std::pair<std::string_view, const Samples*>> order;
  order.reserve(profile.functions.size());
  for (const auto& [name, samples] : profile.functions) order.emplace_back(name, &samples);
  std::stable_sort(order.begin(), order.end(),
                   [](const auto& a, const auto& b) { return a.second->total > b.second->total; });
  LlvmText writer(profile);
  for (const auto& [name, samples] : order) writer.add_function(name, *samples);
  return std::move(writer.text);
}

}  // namespace branchline::output::profile
