#include "output/flame/flame.h"

#include <algorithm>
#include <unordered_map>

#include "output/flame/page.h"
#include "output/json.h"

namespace branchline::output::flame {

using query::StackWeights;
using query::calls::Function;
using Node = StackWeights::Node;

void write_folded(const StackWeights& weights, const Write& write) {
  std::string text;
  std::string stack;
  std::vector<size_t> ends = {0};  // of `stack`, by depth
  weights.visit(weights.totals(), 1, [&](Node node, uint32_t depth) {
    ends.resize(depth);
    stack.resize(ends.back());
    if (depth > 1) stack += ';';
    const std::string& name = weights.tree().function(node).name;
    stack += name;
    std::replace(stack.end() - name.size(), stack.end(), ';', ':');
    ends.push_back(stack.size());
    if (weights.own_weight(node) == 0) return;
    text.append(stack).append(" ").append(std::to_string(weights.own_weight(node))) += '\n';
    write_if_large(text, write);
  });
  write(text);
}

void write_html(const StackWeights& weights, std::string_view title, Clock clock,
                const Write& write) {
  // A browser copes with this many. The narrowest are left out, and their parents keep the weight.
  constexpr size_t kMostBoxes = 200'000;
  const std::vector<uint64_t> totals = weights.totals();
  uint64_t least = 1;
  if (std::vector<uint64_t> ranked = totals; ranked.size() > kMostBoxes) {
    std::nth_element(ranked.begin(), ranked.begin() + kMostBoxes, ranked.end(), std::greater());
    least = std::clamp<uint64_t>(totals[0] / kMostBoxes, 1, ranked[kMostBoxes] + 1);
  }

  std::unordered_map<const Function*, size_t> numbers;
  std::vector<std::string_view> names = {"all"};
  std::vector<uint64_t> boxes = {0, 0, totals[0]};
  weights.visit(totals, least, [&](Node node, uint32_t depth) {
    const auto [number, is_new] =
        numbers.try_emplace(&weights.tree().function(node), numbers.size() + 1);
    if (is_new) names.emplace_back(weights.tree().function(node).name);
    boxes.insert(boxes.end(), {depth, number->second, totals[node]});
  });
  const bool timed = weights.weight() == query::Weight::kTime;
  const std::string_view measure = !timed                       ? "instructions"
                                   : clock == Clock::kSimulated ? "simulated time on CPU"
                                                                : "time on CPU";
  CompactJson json;
  json.member("title", title);
  json.member("measure", measure);
  json.member("timed", timed);
  json.member("names", names);
  json.member("boxes", boxes);
  write(kPageStart);
  write(json.finish());
  write(kPageEnd);
}

}  // namespace branchline::output::flame
