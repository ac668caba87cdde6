// The formats that give addresses, and leave it to their readers to look at the binary.

#include <fmt/compile.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "output/profile/formats.h"

namespace branchline::output::profile {
namespace {

// `place` turns an offset into the number that the reader expects.
template <typename Place>
void append_section(std::string& text, std::vector<Edge> edges, std::string_view link,
                    Place place) {
  std::erase_if(edges,
                [](const Edge& edge) { return edge.from == kOutside || edge.to == kOutside; });
  append(text, "{}\n", edges.size());
  for (const auto [from, to, count] : edges) {
    std::array<char, 64> line;
    text.append(line.data(), fmt::format_to(line.data(), FMT_COMPILE("{:x}{}{:x}:{}\n"),
                                            place(from), link, place(to), count));
  }
}

template <typename Place>
std::string ranges_and_branches(const LegTable& legs, const Target& target,
                                std::string_view between, Place place) {
  std::string text;
  append_section(text, ranges_of(legs, target), "-", place);
  text += between;
  append_section(text, branches_of(legs), "->", place);
  return text;
}

// AutoFDO has a section for single addresses, which it uses only if there are no ranges.
constexpr std::string_view kNoAddresses = "0\n";

}  // namespace

std::string autofdo_text(const LegTable& legs, const Target& target) {
  return ranges_and_branches(legs, target, kNoAddresses, [](uint64_t offset) { return offset; });
}

std::string old_autofdo_text(const LegTable& legs, const Target& target) {
  const uint64_t base = target.image().segments().front().address;
  return ranges_and_branches(legs, target, kNoAddresses,
                             [&](uint64_t offset) { return target.address_of(offset) - base; });
}

std::string profgen_text(const LegTable& legs, const Target& target) {
  constexpr uint64_t kPageSize = 4096;  // in llvm-profgen, on every architecture
  const auto segments = target.image().segments();
  const auto code = std::ranges::find_if(segments, &code::Segment::executable);
  const uint64_t base = code->address & ~(kPageSize - 1);
  return ranges_and_branches(legs, target, "",
                             [&](uint64_t offset) { return target.address_of(offset) - base; });
}

std::string bolt_text(const LegTable& legs, const Target& target) {
  // For a range that a return began, BOLT also counts the step from the call to what follows it.
  std::vector<Edge> after_branch;
  std::vector<Edge> after_return;
  for (const auto& [leg, count] : legs.slots()) {
    if (count == 0 || leg.start == kOutside) continue;
    ((leg.marks & Leg::kAfterReturn) != 0 ? after_return : after_branch)
        .push_back({leg.start, leg.from, count});
  }
  std::string text;
  const auto append_lines = [&](char kind, const std::vector<Edge>& edges, std::string_view end) {
    for (const auto [from, to, count] : edges) {
      append(text, "{} {:x} {:x} {}{}\n", kind, target.address_of(from), target.address_of(to),
             count, end);
    }
  };
  append_lines('B', branches_of(legs), " 0");  // trace does not tell of mispredictions
  append_lines('F', merged(std::move(after_branch)), "");
  append_lines('f', merged(std::move(after_return)), "");
  return text;
}

}  // namespace branchline::output::profile
