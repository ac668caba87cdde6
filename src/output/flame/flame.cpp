#include "output/flame/flame.h"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "base/text.h"
#include "output/flame/page.h"
#include "output/json.h"
#include "symbols/short_names.h"

namespace branchline::output::flame {

using query::StackTree;
using query::StackWeights;
using query::calls::Function;
using Node = StackTree::Node;

namespace {

std::string measure_of(query::Weight weight, Clock clock) {
  if (weight == query::Weight::kInstructions) return "instructions";
  return fmt::format("{}{}", clock == Clock::kSimulated ? "simulated " : "",
                     weight == query::Weight::kWall ? "time on and off CPU" : "time on CPU");
}

// A line for each stack that `figures_of` has any for.
void write_stacks(const StackTree& weights, uint64_t least, const Write& write,
                  const std::function<std::string(Node)>& figures_of) {
  std::string text;
  std::string stack;
  std::vector<size_t> ends = {0};  // of `stack`, by depth
  weights.visit(weights.totals(), least, [&](Node node, uint32_t depth) {
    ends.resize(depth);
    stack.resize(ends.back());
    if (depth > 1) stack += ';';
    const std::string& name = weights.tree().function(node).name;
    stack += name;
    std::replace(stack.end() - name.size(), stack.end(), ';', ':');
    ends.push_back(stack.size());
    const std::string figures = figures_of(node);
    if (figures.empty()) return;
    text.append(stack).append(" ").append(figures) += '\n';
    write_if_large(text, write);
  });
  write(text);
}

}  // namespace

std::string scope_of(const StackWeights& weights, Clock clock) {
  constexpr size_t kMostNamed = 6;
  const std::vector<StackWeights::Lifetime> threads = weights.threads();
  std::string text = counted(threads.size(), "thread");
  if (threads.empty()) return text;
  uint64_t start = UINT64_MAX;
  uint64_t end = 0;
  for (size_t at = 0; at < threads.size(); ++at) {
    if (at < kMostNamed) text.append(at == 0 ? " (" : ", ").append(threads[at].name());
    start = std::min(start, threads[at].start);
    end = std::max(end, threads[at].end);
  }
  text += threads.size() > kMostNamed ? ", …)" : ")";
  if (clock == Clock::kNone) return text;
  return fmt::format("{} during {} (--time {})", text, duration_text(end - start, clock),
                     window_text(start, end));
}

void write_folded(const StackTree& weights, const query::diff::Baseline* baseline,
                  const Write& write) {
  if (baseline == nullptr) {
    return write_stacks(weights, 1, write, [&](Node node) {
      return weights.own_weight(node) != 0 ? std::to_string(weights.own_weight(node)) : "";
    });
  }
  const auto both = [](uint64_t before, uint64_t after) {
    return before != 0 || after != 0 ? fmt::format("{} {}", before, after) : "";
  };
  write_stacks(weights, 0, write,
               [&](Node node) { return both(baseline->own[node], weights.own_weight(node)); });
  write_stacks(baseline->before, 1, write, [&](Node node) {
    return both(baseline->is_gone[node] ? baseline->before.own_weight(node) : 0, 0);
  });
}

void write_html(const StackTree& weights, const query::diff::Baseline* baseline,
                std::string_view title, std::string_view scope, Clock clock, const Write& write) {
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
  std::vector<uint64_t> earlier;
  if (baseline != nullptr) earlier.push_back(baseline->totals[0]);
  weights.visit(totals, least, [&](Node node, uint32_t depth) {
    if (baseline != nullptr) earlier.push_back(baseline->totals[node]);
    const auto [number, is_new] =
        numbers.try_emplace(&weights.tree().function(node), numbers.size() + 1);
    if (is_new) names.emplace_back(weights.tree().function(node).name);
    boxes.insert(boxes.end(), {depth, number->second, totals[node]});
  });
  CompactJson json;
  json.member("title", title);
  json.member("measure", measure_of(weights.weight(), clock));
  json.member("scope", scope);
  json.member("timed", weights.weight() != query::Weight::kInstructions);
  json.member("reversed", weights.is_reversed());
  json.member("names", names);
  json.member("labels", symbols::short_names(names));
  json.member("boxes", boxes);
  if (baseline != nullptr) json.member("before", earlier);
  write(kPageStart);
  write(json.finish());
  write(kPageEnd);
}

}  // namespace branchline::output::flame
