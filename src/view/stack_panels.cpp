#include "view/stack_panels.h"

#include <algorithm>
#include <tuple>

#include "query/stack_summaries.h"

namespace branchline::view {
namespace {

using output::CompactJson;
using query::FunctionWeight;
using query::Weight;

std::string key_of(const Parameters& parameters) {
  return fmt::format("{} {} {}", parameters.text("weight"),
                     parameters.find_text("start").value_or(""),
                     parameters.find_text("end").value_or(""));
}

void write_rows(CompactJson& json, std::string_view key, std::vector<FunctionWeight> rows,
                std::string_view order, const Names& names) {
  constexpr size_t kMostRows = 300;
  std::ranges::sort(rows, {}, [order](const FunctionWeight& row) {
    const uint64_t weight = order == "self" ? row.self : order == "total" ? row.total : 0;
    return std::pair<uint64_t, std::string_view>(~weight, row.function->name);
  });
  rows.resize(std::min(rows.size(), kMostRows));
  json.objects(key, rows, [&](const FunctionWeight& row) {
    names.write(json, *row.function);
    json.member("self", row.self);
    json.member("total", row.total);
  });
}

}  // namespace

StackPanels::StackPanels(std::unique_ptr<Range> range, const Parameters& parameters)
    : range_(std::move(range)), key_(key_of(parameters)) {
  const std::string name = parameters.text("weight");
  const Weight weight = name == "time"   ? Weight::kTime
                        : name == "wall" ? Weight::kWall
                                         : Weight::kInstructions;
  query::calls::Walk& walk = range_->walk;
  walk.run([&]() -> query::calls::Observer& {
    return weights_.emplace(range_->session, walk.functions(), weight);
  });
  range_->adopt_names();
}

bool StackPanels::fits(const Parameters& parameters) const { return key_ == key_of(parameters); }

std::string StackPanels::flame(const Parameters& parameters) const {
  constexpr uint64_t kFinest = 20'000;  // parts of the whole
  constexpr size_t kMostBoxes = 40'000;
  constexpr uint32_t kDeepest = 399;
  const uint64_t total = weights_->totals()[0];
  std::vector<query::Box> boxes;
  for (uint64_t least = total / kFinest + 1;
       boxes.empty() ? least <= total : boxes.size() > kMostBoxes; least *= 4) {
    boxes = query::boxes_of(*weights_, parameters.flag("reversed"), least, kDeepest);
  }
  NameTable table;
  std::vector<int64_t> numbers;
  for (const auto [depth, function, weight] : boxes) {
    numbers.insert(numbers.end(), {depth, table.number_of(function), static_cast<int64_t>(weight)});
  }
  CompactJson json;
  json.member("total", total);
  json.member("boxes", numbers);
  table.write(json, range_->timeline.names());
  return json.finish();
}

std::string StackPanels::functions(const Parameters& parameters) const {
  const std::vector<FunctionWeight> all = query::function_weights(*weights_);
  const std::optional<std::string> name = parameters.find_text("function");
  const auto chosen = std::ranges::find_if(
      all, [&](const FunctionWeight& row) { return row.function->name == name; });
  const query::Relatives relatives =
      chosen != all.end() ? query::relatives_of(*weights_, *chosen->function) : query::Relatives();
  const Names& names = range_->timeline.names();
  CompactJson json;
  json.member("total", weights_->totals()[0]);
  json.member("count", all.size());
  write_rows(json, "rows", all, parameters.text("sort"), names);
  write_rows(json, "callers", relatives.callers, "total", names);
  write_rows(json, "callees", relatives.callees, "total", names);
  return json.finish();
}

}  // namespace branchline::view
