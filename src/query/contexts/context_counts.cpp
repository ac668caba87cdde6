#include "query/contexts/context_counts.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "query/counts/stored_fields.h"

namespace branchline::query::contexts {
namespace {

using counts::take_bytes;
using counts::take_number;
using counts::unknown_field;
using Node = ContextTree::Node;
__extension__ using Wide = unsigned __int128;

// The stored form, which must not change: see docs/contexts.md.
constexpr uint32_t kContextField = 1;
enum ContextField : uint32_t { kParent = 1, kCall, kEntries, kInstructions, kTime, kCode, kCallee };
enum CallField : uint32_t { kSite = 1, kFunction, kName, kTimes };

uint64_t saturated(Wide number) { return std::min<Wide>(number, UINT64_MAX); }
void increase(uint64_t& sum, uint64_t more) { sum = saturated(Wide{sum} + more); }

void write_call(protozero::pbf_writer& context, ContextField field, const Call& call,
                uint64_t times) {
  protozero::pbf_writer writer(context, field);
  if (call.site != kOutside) writer.add_uint64(kSite, call.site);
  if (call.function != kOutside) writer.add_uint64(kFunction, call.function);
  if (!call.name.empty()) writer.add_string(kName, call.name);
  writer.add_uint64(kTimes, times);
}

std::pair<Call, uint64_t> read_call(std::string_view bytes) {
  std::pair<Call, uint64_t> call;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    switch (reader.tag()) {
      case kSite: call.first.site = take_number(reader); break;
      case kFunction: call.first.function = take_number(reader); break;
      case kName: call.first.name = take_bytes(reader); break;
      case kTimes: call.second = take_number(reader); break;
      default: throw unknown_field("a call", reader);
    }
  }
  return call;
}

// Three numbers for each stretch: its distance from the one before, its size and its count.
std::vector<Stretch> read_code(std::string_view bytes) {
  std::vector<uint64_t> numbers;
  const char* const last = bytes.data() + bytes.size();
  for (const char* at = bytes.data(); at != last;)
    numbers.push_back(protozero::decode_varint(&at, last));
  if (numbers.size() % 3 != 0) throw Error("the code of a context is cut short");
  std::vector<Stretch> code;
  uint64_t end = 0;
  for (size_t at = 0; at < numbers.size(); at += 3) {
    if (Wide{end} + numbers[at] + numbers[at + 1] >= kOutside) {
      throw Error("the code of a context lies outside any file");
    }
    const uint64_t start = end + numbers[at];
    code.push_back({start, end = start + numbers[at + 1], numbers[at + 2]});
  }
  return flattened(code);
}

}  // namespace

std::vector<Stretch> flattened(const std::vector<Stretch>& stretches) {
  struct Change {
    uint64_t place;  // twice the offset, and one more for an end
    uint64_t count;
  };
  std::vector<Change> changes;
  changes.reserve(2 * stretches.size());
  for (const auto& [start, end, count] : stretches) {
    changes.push_back({2 * start, count});
    changes.push_back({2 * end + 1, count});
  }
  std::ranges::sort(changes, {}, &Change::place);
  std::vector<Stretch> flat;
  Wide level = 0;
  uint64_t start = 0;
  for (const auto& [place, count] : changes) {
    const Stretch next{std::exchange(start, place / 2), place / 2, saturated(level)};
    level = place % 2 == 0 ? level + count : level - count;
    if (next.start == next.end || next.count == 0) continue;
    if (!flat.empty() && flat.back().end == next.start && flat.back().count == next.count) {
      flat.back().end = next.end;
    } else {
      flat.push_back(next);
    }
  }
  return flat;
}

void ContextCounts::add_tallies(const ContextCounts& other, const std::vector<Node>& numbers) {
  tallies_.resize(tree_.size());
  std::vector<bool> overlaps(tree_.size());
  for (size_t node = 0; node < numbers.size(); ++node) {
    const Tally& more = other.tallies_[node];
    Tally& sum = tallies_[numbers[node]];
    increase(sum.entries, more.entries);
    increase(sum.instructions, more.instructions);
    increase(sum.time, more.time);
    if (!sum.code.empty()) overlaps[numbers[node]] = true;
    sum.code.insert(sum.code.end(), more.code.begin(), more.code.end());
    for (const auto& [call, times] : more.calls) increase(sum.calls[call], times);
  }
  for (size_t node = 0; node < tallies_.size(); ++node) {
    if (overlaps[node]) tallies_[node].code = flattened(tallies_[node].code);
  }
}

void ContextCounts::add(const ContextCounts& other) {
  if (&other == this) return multiply(2);
  std::vector<Node> numbers(other.tree_.size());
  for (Node node = 1; node < numbers.size(); ++node) {
    numbers[node] = tree_.child(numbers[other.tree_.parent(node)], other.tree_.call(node));
  }
  add_tallies(other, numbers);
}

void ContextCounts::multiply(uint64_t weight) {
  if (weight == 1) return;
  const auto scale = [weight](uint64_t& count) { count = saturated(Wide{count} * weight); };
  for (Tally& tally : tallies_) {
    scale(tally.entries);
    scale(tally.instructions);
    scale(tally.time);
    for (Stretch& stretch : tally.code) scale(stretch.count);
    for (auto& [call, times] : tally.calls) scale(times);
  }
}

ContextCounts ContextCounts::trimmed(size_t budget) const {
  std::vector<uint64_t> weights;
  weights.reserve(tallies_.size());
  for (const Tally& tally : tallies_) weights.push_back(tally.instructions);
  ContextCounts kept(tree_, {});
  kept.add_tallies(*this, kept.tree_.trim(weights, budget));
  return kept;
}

std::string ContextCounts::encoded() const {
  std::string bytes;
  protozero::pbf_writer all(bytes);
  std::vector<Node> numbers(tree_.size());
  Node written = 0;
  for (const Node node : tree_.in_order()) {
    numbers[node] = written++;
    const Tally& tally = tallies_[node];
    protozero::pbf_writer context(all, kContextField);
    context.add_uint64(kParent, numbers[tree_.parent(node)]);
    write_call(context, kCall, tree_.call(node), 0);
    context.add_uint64(kEntries, tally.entries);
    context.add_uint64(kInstructions, tally.instructions);
    context.add_uint64(kTime, tally.time);
    std::vector<uint64_t> code;
    uint64_t reached = 0;
    for (const auto& [start, end, count] : tally.code) {
      code.insert(code.end(), {start - std::exchange(reached, end), end - start, count});
    }
    context.add_packed_uint64(kCode, code.begin(), code.end());
    for (const auto& [call, times] : tally.calls) write_call(context, kCallee, call, times);
  }
  return bytes;
}

ContextCounts ContextCounts::decoded(std::string_view bytes) {
  ContextTree tree;
  std::vector<Tally> tallies;
  std::vector<uint32_t> depths = {0};
  for (protozero::pbf_reader all(bytes.data(), bytes.size()); all.next();) {
    if (all.tag() != kContextField) throw unknown_field("the list of contexts", all);
    const std::string_view fields = take_bytes(all);
    uint64_t parent = 0;
    Call call;
    Tally& tally = tallies.emplace_back();
    for (protozero::pbf_reader context(fields.data(), fields.size()); context.next();) {
      switch (context.tag()) {
        case kParent: parent = take_number(context); break;
        case kCall: call = read_call(take_bytes(context)).first; break;
        case kEntries: tally.entries = take_number(context); break;
        case kInstructions: tally.instructions = take_number(context); break;
        case kTime: tally.time = take_number(context); break;
        case kCode: tally.code = read_code(take_bytes(context)); break;
        case kCallee: tally.calls.insert(read_call(take_bytes(context))); break;
        default: throw unknown_field("a context", context);
      }
    }
    if (tallies.size() == 1) continue;
    if (parent >= tree.size() || depths[parent] == ContextTree::kMostFrames ||
        tree.child(parent, std::move(call)) != tallies.size() - 1) {
      throw Error("context {} does not fit into the tree of contexts", tallies.size() - 1);
    }
    depths.push_back(depths[parent] + 1);
  }
  tallies.resize(tree.size());
  return {std::move(tree), std::move(tallies)};
}

}  // namespace branchline::query::contexts
