#include "output/report/table.h"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "output/report/access.h"
#include "perfdata/event.h"

namespace branchline::output::report {
namespace {

using perfdata::CpuMode;

char level_of(CpuMode mode) {
  if (mode == CpuMode::kUser) return '.';
  return mode == CpuMode::kKernel ? 'k' : 'H';
}

std::string_view image_name(const Place& place) {
  return place.image != nullptr ? place.image->short_name() : std::string_view();
}

bool is_earlier(const Face& left, const Face& right) {
  const auto facts = [](const Face& face) {
    return std::tuple(face.origin->event->index, face.time, face.origin->thread, face.origin->pid,
                      face.origin->comm.text, face.level, face.address,
                      face.origin->access != nullptr ? face.origin->access->data_source : 0);
  };
  if (const auto order = facts(left) <=> facts(right); order != 0) return order < 0;
  if (*left.place != *right.place) return precedes(*left.place, *right.place);
  return left.origin->source != nullptr && precedes(*left.origin->source, *right.origin->source);
}

}  // namespace

char branch_level(const Place& place) {
  return place.image != nullptr ? level_of(place.mode) : 'H';
}

std::strong_ordering Table::Cell::operator<=>(const Cell& other) const {
  // Equal texts are nearly always one interned string.
  if (text.data() != other.text.data()) {
    if (const auto order = text <=> other.text; order != 0) return order;
  }
  return std::tie(first, second) <=> std::tie(other.first, other.second);
}

size_t Table::Hash::operator()(const Cells& cells) const {
  uint64_t hash = 0;
  for (const Cell& cell : cells) {
    hash = mix(hash ^ std::hash<std::string_view>()(cell.text), cell.first);
  }
  return hash;
}

Table::Cell Table::cell(Key key, const Face& face) {
  const auto code = [](const Place& place, std::string_view image, uint64_t address) -> Cell {
    if (place.symbol == nullptr) return {{}, address, UINT64_MAX};
    return {image, place.symbol->start, place.symbol->size};
  };
  const Origin& origin = *face.origin;
  switch (key) {
    case Key::kPid: return {{}, static_cast<uint32_t>(origin.tid)};
    case Key::kComm: return {origin.comm.text};
    case Key::kDso:
    case Key::kDsoTo: return {image_name(*face.place)};
    case Key::kSymbol:
    case Key::kSymbolTo:
    case Key::kIpc: return code(*face.place, image_name(*face.place), face.address);
    case Key::kCpu: return {{}, static_cast<uint32_t>(origin.cpu)};
    case Key::kDsoFrom: return {image_name(*origin.source)};
    case Key::kSymbolFrom:
      return code(*origin.source, image_name(*origin.source), origin.source->address);
    case Key::kMispredict: return {{}, origin.branch_flags & kPredictionMask};
    case Key::kCycles: return {{}, origin.branch_flags >> kCyclesShift};
    case Key::kDataDso: return {image_name(*origin.access->place)};
    default: return {{}, access_value(key, *origin.access)};
  }
}

Row& Table::row_for(const Face& face) {
  cells_.clear();
  for (const Key key : settings_.keys) cells_.push_back(cell(key, face));
  Row& row = rows_[cells_].second;
  if (row.last_tally == tallies_) return row;
  if (row.shares.empty() || is_earlier(face, row.face)) row.face = face;
  row.shares.resize(totals_.size());
  return row;
}

void Table::add_path(Row& row, size_t member, const Path& path) const {
  if (member != 0 || settings_.graph.style == CallGraphSettings::Style::kNone) return;
  row.paths.push_back(path);
  row.depth = std::max(row.depth, path.size);
}

void Table::add(size_t member, const Origin& origin, const Tally& tally) {
  totals_[member] += tally.weight;
  if (origin.hidden) return;
  // perf 6.1 knows nameless code by its offset where it was sampled, but by its address where it
  // is a caller or a branch's target. So one instruction can have two rows.
  Face face = {&origin, origin.place,
               settings_.branches ? origin.place->address : origin.place->relative_address,
               level_of(origin.sample_mode), tally.first_time};
  ++tallies_;
  Row& own = row_for(face);
  own.shares[member].self += tally.weight;
  own.shares[member].with_children += tally.weight.period;
  own.last_tally = tallies_;
  if (origin.stack == nullptr) return;

  const Path path = Path::of(*origin.stack, settings_.graph, tally.weight);
  add_path(own, member, path);
  for (size_t i = 0; settings_.children && i < path.size; ++i) {
    face.place = &path[i];
    face.address = path[i].address;
    if (path[i].image != nullptr) face.level = level_of(path[i].mode);
    Row& row = row_for(face);
    if (std::exchange(row.last_tally, tallies_) == tallies_) continue;
    row.shares[member].with_children += tally.weight.period;
    add_path(row, member, path.from(i));
  }
}

std::vector<Row*> Table::sorted_rows() {
  // What decides most comparisons is copied out, so that they touch no row.
  struct Item {
    std::tuple<uint64_t, int64_t, uint64_t> weight;
    uint64_t position;
    std::span<const Cell> cells;
    Row* row;
  };
  const bool callers_first = settings_.graph.order == CallGraphSettings::Order::kCaller;
  std::vector<Item> items;
  items.reserve(rows_.size());
  for (auto& [cells, row] : rows_) {
    const int64_t depth = settings_.children ? row.depth : 0;
    const Row::Share& share = row.shares[0];
    const code::Symbol* symbol = row.face.place->symbol;
    items.push_back({{share.with_children, callers_first ? depth : -depth, share.self.period},
                     symbol != nullptr ? symbol->start : row.face.address,
                     cells,
                     &row});
  }

  std::ranges::sort(items, [&](const Item& left, const Item& right) {
    if (left.weight != right.weight) return left.weight > right.weight;
    for (size_t member = 1; member < totals_.size(); ++member) {
      const auto order =
          left.row->shares[member].with_children <=> right.row->shares[member].with_children;
      if (order != 0) return order > 0;
    }
    if (left.position != right.position) return left.position < right.position;
    return std::lexicographical_compare_three_way(left.cells.begin(), left.cells.end(),
                                                  right.cells.begin(), right.cells.end()) < 0;
  });

  std::vector<Row*> rows;
  rows.reserve(items.size());
  for (const Item& item : items) rows.push_back(item.row);
  return rows;
}

}  // namespace branchline::output::report
