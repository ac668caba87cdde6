// The formats that give addresses, and leave it to their readers to look at the binary.

#include <fmt/compile.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "output/profile/formats.h"

namespace branchline::output::profile {
namespace {

using MakeText = std::function<std::string()>;

// Sorting and printing a section takes as long as a tenth of the decoding, so each gets a core.
std::string joined(TaskPool& pool, const std::vector<MakeText>& sections) {
  std::vector<std::string> texts(sections.size());
  pool.for_each(sections.size(), [&](size_t index, unsigned) { texts[index] = sections[index](); });
  for (const std::string& text : std::span(texts).subspan(1)) texts[0] += text;
  return std::move(texts[0]);
}

// `place` turns an offset into the number that the reader expects.
template <typename Place>
std::string section(std::vector<Edge> edges, std::string_view link, Place place) {
  constexpr size_t kUsualLine = 24;
  std::erase_if(edges,
                [](const Edge& edge) { return edge.from == kOutside || edge.to == kOutside; });
  std::string text = fmt::format("{}\n", edges.size());
  text.reserve(edges.size() * kUsualLine);
  for (const auto [from, to, count] : edges) {
    std::array<char, 64> line;
    text.append(line.data(), fmt::format_to(line.data(), FMT_COMPILE("{:x}{}{:x}:{}\n"),
                                            place(from), link, place(to), count));
  }
  return text;
}

template <typename Place>
std::string ranges_and_branches(const LegTable& legs, const Target& target, TaskPool& pool,
                                std::string_view between, Place place) {
  return joined(pool, {[&] { return section(ranges_of(legs, target), "-", place).append(between); },
                       [&] { return section(branches_of(legs), "->", place); }});
}

// AutoFDO has a section for single addresses, which it uses only if there are no ranges.
constexpr std::string_view kNoAddresses = "0\n";

std::vector<Edge> ranges_begun(const LegTable& legs, bool by_return) {
  std::vector<Edge> ranges;
  for (const auto& [leg, count] : legs.slots()) {
    if (count != 0 && leg.start != kOutside &&
        ((leg.marks & Leg::kAfterReturn) != 0) == by_return) {
      ranges.push_back({leg.start, leg.from, count});
    }
  }
  return merged(std::move(ranges));
}

}  // namespace

std::string autofdo_text(const LegTable& legs, const Target& target, TaskPool& pool) {
  return ranges_and_branches(legs, target, pool, kNoAddresses,
                             [](uint64_t offset) { return offset; });
}

std::string old_autofdo_text(const LegTable& legs, const Target& target, TaskPool& pool) {
  const uint64_t base = target.image().segments().front().address;
  return ranges_and_branches(legs, target, pool, kNoAddresses,
                             [&](uint64_t offset) { return target.address_of(offset) - base; });
}

std::string profgen_text(const LegTable& legs, const Target& target, TaskPool& pool) {
  constexpr uint64_t kPageSize = 4096;  // in llvm-profgen, on every architecture
  const auto segments = target.image().segments();
  const auto code = std::ranges::find_if(segments, &code::Segment::executable);
  const uint64_t base = code->address & ~(kPageSize - 1);
  return ranges_and_branches(legs, target, pool, "",
                             [&](uint64_t offset) { return target.address_of(offset) - base; });
}

std::string bolt_text(const LegTable& legs, const Target& target, TaskPool& pool) {
  const auto lines = [&](char kind, const std::vector<Edge>& edges, std::string_view end) {
    std::string text;
    for (const auto [from, to, count] : edges) {
      append(text, "{} {:x} {:x} {}{}\n", kind, target.address_of(from), target.address_of(to),
             count, end);
    }
    return text;
  };
  // Trace does not tell of mispredictions. For a range that a return began, BOLT also counts the
  // step from the call to what follows it.
  return joined(pool, {[&] { return lines('B', branches_of(legs), " 0"); },
                       [&] { return lines('F', ranges_begun(legs, false), ""); },
                       [&] { return lines('f', ranges_begun(legs, true), ""); }});
}

}  // namespace branchline::output::profile
