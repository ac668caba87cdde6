// The formats that give addresses, and leave it to their readers to look at the binary.

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/formats.h"

namespace branchline::output::profile {
namespace {

using MakeText = std::function<std::string()>;

// Each section gets a core.
std::string joined(TaskPool& pool, const std::vector<MakeText>& sections) {
  std::vector<std::string> texts(sections.size());
  pool.for_each(sections.size(), [&](size_t index, unsigned) { texts[index] = sections[index](); });
  for (const std::string& text : std::span(texts).subspan(1)) texts[0] += text;
  return std::move(texts[0]);
}

// `place` turns an offset into the number that the reader expects.
template <typename Locate>
std::string section(const Edges& edges, std::string_view link, Locate place) {
  constexpr size_t kUsualLine = 24;
  const auto is_inside = [](const Edge& edge) {
    return edge.from != kOutside && edge.to != kOutside;
  };
  std::string text = fmt::format("{}\n", std::ranges::count_if(edges, is_inside));
  text.reserve(edges.size() * kUsualLine);
  for (const Edge& edge : edges) {
    if (!is_inside(edge)) continue;
    std::array<char, 64> line;
    char* end = std::to_chars(line.data(), line.data() + 16, place(edge.from), 16).ptr;
    end = std::ranges::copy(link, end).out;
    end = std::to_chars(end, end + 16, place(edge.to), 16).ptr;
    *end++ = ':';
    end = std::to_chars(end, end + 20, edge.count).ptr;
    *end++ = '\n';
    text.append(line.data(), end - line.data());
  }
  return text;
}

template <typename Locate>
std::string ranges_and_branches(const Counts& ran, const Target& target, TaskPool& pool,
                                std::string_view between, Locate place) {
  return joined(pool, {[&] { return section(ran.ranges(target), "-", place).append(between); },
                       [&] { return section(ran.branches(), "->", place); }});
}

void refuse_module(const Target& target) {
  if (!target.is_module()) return;
  throw Error("{} is a kernel module, which has no addresses; use --format llvm, gcc or autofdo",
              target.name());
}

// AutoFDO has a section for single addresses, which it uses only if there are no ranges.
constexpr std::string_view kNoAddresses = "0\n";

}  // namespace

std::string autofdo_text(const Counts& ran, const Target& target, TaskPool& pool) {
  return ranges_and_branches(ran, target, pool, kNoAddresses,
                             [&](uint64_t offset) { return target.unlinked_offset(offset); });
}

std::string old_autofdo_text(const Counts& ran, const Target& target, TaskPool& pool) {
  refuse_module(target);
  const uint64_t base = target.image().segments().front().address;
  return ranges_and_branches(ran, target, pool, kNoAddresses,
                             [&](uint64_t offset) { return target.address_of(offset) - base; });
}

std::string profgen_text(const Counts& ran, const Target& target, TaskPool& pool) {
  refuse_module(target);
  constexpr uint64_t kPageSize = 4096;  // in llvm-profgen, on every architecture
  const auto segments = target.image().segments();
  const auto code = std::ranges::find_if(segments, &files::Segment::executable);
  const uint64_t base = code->address & ~(kPageSize - 1);
  return ranges_and_branches(ran, target, pool, "",
                             [&](uint64_t offset) { return target.address_of(offset) - base; });
}

std::string bolt_text(const Counts& ran, const Target& target, TaskPool& pool) {
  refuse_module(target);
  const auto ranges = [&](char kind, const Edges& edges) {
    std::string text;
    for (const auto [from, to, count] : edges) {
      // BOLT does not disassemble the PLT, and would take a range there as a sign of a wrong
      // binary.
      if (target.is_in_plt(from)) continue;
      append(text, "{} {:x} {:x} {}\n", kind, target.address_of(from), target.address_of(to),
             count);
    }
    return text;
  };
  const auto branches = [&] {
    std::string text;
    const Edges& mispredicted = ran.list(Counts::kMispredicted);
    auto next = mispredicted.begin();
    for (const auto [from, to, count] : ran.branches()) {
      const bool was_missed = next != mispredicted.end() && next->from == from && next->to == to;
      append(text, "B {:x} {:x} {} {}\n", target.address_of(from), target.address_of(to), count,
             was_missed ? next++->count : 0);
    }
    return text;
  };
  // For a range that a return began, BOLT also counts the step from the call to what follows it.
  return joined(pool, {branches, [&] { return ranges('F', ran.ranges_begun(false)); },
                       [&] { return ranges('f', ran.ranges_begun(true)); }});
}

}  // namespace branchline::output::profile
