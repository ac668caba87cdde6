// LLVM's sample profile: counts by function, by line from the function's start, and by inlined call.

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "code/source_lines.h"
#include "output/profile/formats.h"

namespace branchline::output::profile {
namespace {

// LLVM packs several numbers into a discriminator. A zero takes one bit; any other number takes
// 7 bits, or 14 if it is above 31.
uint32_t take_component(uint32_t& packed) {
  const uint32_t bits = packed;
  if ((bits & 1) != 0) {
    packed >>= 1;
    return 0;
  }
  const bool is_long = (bits & 0x40) != 0;
  packed >>= is_long ? 14 : 7;
  return (bits >> 1 & 0x1f) | (is_long ? (bits >> 7 & 0x7f) << 5 : 0);
}

struct Line {
  uint32_t offset;
  uint32_t discriminator;

  explicit Line(const code::SourceFrame& frame) : offset((frame.at.line - frame.declared_line) & 0xffff) {
    uint32_t packed = frame.at.discriminator;
    discriminator = take_component(packed);
  }

  auto operator<=>(const Line&) const = default;

  std::string text() const {
    return discriminator == 0 ? fmt::format("{}", offset) : fmt::format("{}.{}", offset, discriminator);
  }
};

// How many iterations of the source one pass through unrolled or vectorized code stands for.
uint32_t duplication_factor(uint32_t discriminator) {
  take_component(discriminator);
  return std::max(take_component(discriminator), 1U);
}

struct Function {
  struct Body {
    uint64_t count = 0;
    std::map<std::string_view, uint64_t> callees;
  };

  uint64_t entries = 0;
  uint64_t total = 0;
  std::map<Line, Body> lines;
  std::map<std::pair<Line, std::string_view>, Function> inlined;

  void append_to(std::string& text, size_t depth) const {
    for (const auto& [line, body] : lines) {
      append(text, "{:{}}{}: {}", "", depth, line.text(), body.count);
      for (const auto& [name, count] : body.callees) append(text, " {}:{}", printable(name), count);
      text += '\n';
    }
    for (const auto& [call, callee] : inlined) {
      append(text, "{:{}}{}: {}:{}\n", "", depth, call.first.text(), printable(call.second), callee.total);
      callee.append_to(text, depth + 1);
    }
  }
};

class Builder {
 public:
  explicit Builder(const Target& target) : target_(target), lines_(target.source_lines()) {}

  // Lines that did not run are listed too: without a count, the compiler would guess one.
  void add_code(const code::Symbol& symbol, const InstructionCounts& counts) {
    for (uint64_t at = symbol.start; at - symbol.start < symbol.size;) {
      const auto instruction = target_.instruction_at(at);
      if (!instruction) return;
      const uint64_t count = counts.at(at);
      if (const auto frames = lines_.frames_at(at); is_usable(frames)) {
        Function::Body& body = body_at(frames, count * instruction->length);
        body.count = std::max(body.count, count * duplication_factor(frames[0].at.discriminator));
      }
      at += instruction->length;
    }
  }

  void add_branch(const Edge& branch) {
    const code::Symbol* symbol = target_.image().find_symbol(branch.to);
    if (symbol == nullptr || symbol->start != branch.to) return;
    const auto callee = lines_.frames_at(branch.to);
    if (!is_usable(callee) || symbol->name.find(".cold") != std::string_view::npos) return;
    // A loop may start at the function's first instruction.
    const auto instruction = target_.instruction_at(branch.from);
    const bool calls = instruction && (instruction->flags & code::branch::kCall) != 0;
    if (!calls && branch.from - symbol->start < symbol->size) return;
    functions_[callee.back().name].entries += branch.count;
    if (const auto frames = lines_.frames_at(branch.from); is_usable(frames)) {
      body_at(frames, 0).callees[callee.back().name] += branch.count;
    }
  }

  std::string text() const {
    std::vector<std::pair<std::string_view, const Function*>> order;
    for (const auto& [name, function] : functions_) order.emplace_back(name, &function);
    std::stable_sort(order.begin(), order.end(),
                     [](const auto& a, const auto& b) { return a.second->total > b.second->total; });
    std::string text;
    for (const auto& [name, function] : order) {
      append(text, "{}:{}:{}\n", printable(name), function->total, function->entries);
      function->append_to(text, 1);
    }
    return text;
  }

 private:
  static bool is_usable(const std::vector<code::SourceFrame>& frames) {
    return !frames.empty() && std::ranges::none_of(frames, [](const auto& one) { return one.name.empty(); });
  }

  // Adds `weight` to the total of each frame's function.
  Function::Body& body_at(const std::vector<code::SourceFrame>& frames, uint64_t weight) {
    Function* function = &functions_[frames.back().name];
    function->total += weight;
    for (size_t i = frames.size() - 1; i > 0; --i) {
      function = &function->inlined[{Line(frames[i]), frames[i - 1].name}];
      function->total += weight;
    }
    return function->lines[Line(frames[0])];
  }

  const Target& target_;
  const code::SourceLines& lines_;
  std::map<std::string_view, Function> functions_;
};

}  // namespace

std::string llvm_text(const LegTable& legs, const Target& target) {
  Builder builder(target);
  const InstructionCounts counts(ranges_of(legs, target));
  std::set<const code::Symbol*> seen;
  for (const auto& [offset, count] : counts.all(target)) {
    const code::Symbol* symbol = target.image().find_symbol(offset);
    if (symbol != nullptr && seen.insert(symbol).second) builder.add_code(*symbol, counts);
  }
  for (const Edge& branch : branches_of(legs)) builder.add_branch(branch);
  std::string text = builder.text();
  if (text.empty()) {
    throw Error("{} has no line information for the functions that ran; build it with -g, or with "
                "-gline-tables-only -fdebug-info-for-profiling", target.name());
  }
  return text;
}

}  // namespace branchline::output::profile
