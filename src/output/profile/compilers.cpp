// The profiles that LLVM and GCC read. Both count by function, by line from the function's start,
// and by inlined call.

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "code/binary.h"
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

  auto operator<=>(const Line&) const = default;

  std::string text() const {
    return discriminator == 0 ? fmt::format("{}", offset)
                              : fmt::format("{}.{}", offset, discriminator);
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
      append(text, "{:{}}{}: {}:{}\n", "", depth, call.first.text(), printable(call.second),
             callee.total);
      callee.append_to(text, depth + 1);
    }
  }
};

using Functions = std::map<std::string_view, Function>;

// The words and strings of a gcov file, as GCC has written them since version 12.
class GcovWriter {
 public:
  std::string file(const Functions& functions) {
    constexpr uint32_t kMagic = 0x67636461, kVersion = 2;
    constexpr uint32_t kNames = 0xaa000000, kFunctions = 0xac000000, kModules = 0xae000000;
    index_of("");
    add<uint32_t>(kFunctions, 0, functions.size());
    for (const auto& [name, function] : functions) {
      add<uint64_t>(function.entries);
      add_function(name, function);
    }
    add<uint32_t>(kModules, 0, 0);

    const std::string body = std::exchange(bytes_, {});
    add<uint32_t>(kMagic, kVersion, 0, kNames, 0, names_.size());
    for (const std::string_view name : names_) {
      add<uint32_t>(name.size() + 1);
      bytes_.append(name).push_back('\0');
    }
    return bytes_ + body;
  }

 private:
  template <typename Word>
  void add(auto... values) {
    for (const Word word : {static_cast<Word>(values)...}) {
      bytes_.append(reinterpret_cast<const char*>(&word), sizeof word);
    }
  }

  size_t index_of(std::string_view name) {
    const auto [entry, is_new] = indexes_.try_emplace(name, names_.size());
    if (is_new) names_.push_back(name);
    return entry->second;
  }

  void add_function(std::string_view name, const Function& function) {
    constexpr uint32_t kCallTarget = 7;
    add<uint32_t>(index_of(name), function.lines.size(), function.inlined.size());
    for (const auto& [line, body] : function.lines) {
      add<uint32_t>(line.offset << 16, body.callees.size());
      add<uint64_t>(body.count);
      for (const auto& [callee, count] : body.callees) {
        add<uint32_t>(kCallTarget);
        add<uint64_t>(index_of(callee), count);
      }
    }
    for (const auto& [call, callee] : function.inlined) {
      add<uint32_t>(call.first.offset << 16);
      add_function(call.second, callee);
    }
  }

  std::string bytes_;
  std::vector<std::string_view> names_;
  std::map<std::string_view, size_t> indexes_;
};

// With these options of clang's, discriminators mean something else.
void refuse_other_discriminators(const Target& target) {
  const auto binary = code::Binary::view(target.image().bytes());
  const bool has_probes = binary->section(".pseudo_probe") != nullptr;
  if (has_probes || target.image().find_symbol_named("__llvm_fs_discriminator__") != nullptr) {
    throw Error("{} was built with {}; use --format llvm-profgen for it", target.name(),
                has_probes ? "pseudo-probes" : "flow-sensitive discriminators");
  }
}

class Builder {
 public:
  Builder(const Counts& ran, const Target& target, bool for_llvm)
      : target_(target), lines_(target.source_lines()), for_llvm_(for_llvm) {
    const InstructionCounts counts(ran.ranges(target));
    std::set<const code::Symbol*> seen;
    for (const auto& [offset, count] : counts.all(target)) {
      const code::Symbol* symbol = target.image().find_symbol(offset);
      if (symbol != nullptr && seen.insert(symbol).second) add_code(*symbol, counts);
    }
    for (const Edge& branch : ran.branches()) add_branch(branch);
    if (functions_.empty()) {
      throw Error("{} has no line information for the functions that ran; build it with -g",
                  target.name());
    }
  }

  const Functions& functions() const { return functions_; }

 private:
  // GCC 12 looks up no discriminators.
  Line line_of(const code::SourceFrame& frame) const {
    uint32_t packed = frame.at.discriminator;
    return {(frame.at.line - frame.declared_line) & 0xffff, for_llvm_ ? take_component(packed) : 0};
  }

  // Lines that did not run are listed too: without a count, the compiler would guess one.
  void add_code(const code::Symbol& symbol, const InstructionCounts& counts) {
    for (uint64_t at = symbol.start; at - symbol.start < symbol.size;) {
      const auto instruction = target_.instruction_at(at);
      if (!instruction) return;
      const uint64_t count = counts.at(at);
      if (const auto frames = lines_.frames_at(at); is_usable(frames)) {
        Function::Body& body = body_at(frames, count * instruction->length);
        const uint32_t factor = for_llvm_ ? duplication_factor(frames[0].at.discriminator) : 1;
        body.count = std::max(body.count, count * factor);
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

  static bool is_usable(const std::vector<code::SourceFrame>& frames) {
    return !frames.empty() &&
           std::ranges::none_of(frames, [](const auto& one) { return one.name.empty(); });
  }

  // Adds `weight` to the total of each frame's function.
  Function::Body& body_at(const std::vector<code::SourceFrame>& frames, uint64_t weight) {
    Function* function = &functions_[frames.back().name];
    function->total += weight;
    for (size_t i = frames.size() - 1; i > 0; --i) {
      function = &function->inlined[{line_of(frames[i]), frames[i - 1].name}];
      function->total += weight;
    }
    return function->lines[line_of(frames[0])];
  }

  const Target& target_;
  const code::SourceLines& lines_;
  bool for_llvm_;
  Functions functions_;
};

}  // namespace

std::string llvm_text(const Counts& ran, const Target& target) {
  refuse_other_discriminators(target);
  const Builder builder(ran, target, true);
  std::vector<std::pair<std::string_view, const Function*>> order;
  for (const auto& [name, function] : builder.functions()) order.emplace_back(name, &function);
  std::stable_sort(order.begin(), order.end(),
                   [](const auto& a, const auto& b) { return a.second->total > b.second->total; });
  std::string text;
  for (const auto& [name, function] : order) {
    append(text, "{}:{}:{}\n", printable(name), function->total, function->entries);
    function->append_to(text, 1);
  }
  return text;
}

std::string gcc_bytes(const Counts& ran, const Target& target) {
  return GcovWriter().file(Builder(ran, target, false).functions());
}

}  // namespace branchline::output::profile
