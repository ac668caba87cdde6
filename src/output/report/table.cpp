#include "output/report/table.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/radix_sort.h"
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

uint64_t position_of(const Face& face) {
  return face.place->symbol != nullptr ? face.place->symbol->start : face.address;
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

[[gnu::always_inline]] inline Table::Cell Table::cell(Key key, const Face& face) {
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

std::strong_ordering Table::compare_cells(const Face& left, const Face& right) const {
  for (const Key key : settings_.keys) {
    if (const auto order = cell(key, left) <=> cell(key, right); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

uint64_t Table::hash_cells(const Face& face) {
  uint64_t hash = 0;
  auto last = last_texts_.begin();
  for (const Key key : settings_.keys) {
    const Cell value = cell(key, face);
    if (!value.text.empty()) {
      if (value.text.data() != last->text) {
        *last = {value.text.data(), std::hash<std::string_view>()(value.text)};
      }
      hash ^= last->hash;
    }
    hash = mix(hash, value.first);
    ++last;
  }
  return hash;
}

Row& Table::row_for(const Face& face) {
  Row& row = rows_.find(
      hash_cells(face), [&](const Row& one) { return compare_cells(one.face, face) == 0; },
      [&] { return Row{face}; });
  if (row.last_tally == 0 && totals_.size() > 1) {
    row.extra = &extras_.emplace_back();
    row.extra->shares.resize(totals_.size() - 1);
  }
  if (row.last_tally != 0 && row.last_tally != tallies_ && is_earlier(face, row.face)) {
    row.face = face;
  }
  return row;
}

void Table::add_path(Row& row, size_t member, const Path& path) {
  if (member != 0 || settings_.graph.style == CallGraphSettings::Style::kNone) return;
  if (row.extra == nullptr) row.extra = &extras_.emplace_back();
  row.extra->paths.push_back(path);
  row.extra->depth = std::max(row.extra->depth, path.size);
}

void Table::add(size_t member, const Origin& origin, const Place& place, const Tally& tally) {
  totals_[member] += tally.weight;
  if (origin.hidden) return;
  // perf 6.1 knows nameless code by its offset where it was sampled, but by its address where it
  // is a caller or a branch's target. So one instruction can have two rows.
  Face face = {&origin, &place, settings_.branches ? place.address : place.relative_address,
               level_of(origin.sample_mode), tally.first_time};
  ++tallies_;
  Row& own = row_for(face);
  own.share(member).self += tally.weight;
  own.share(member).with_children += tally.weight.period;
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
    row.share(member).with_children += tally.weight.period;
    add_path(row, member, path.from(i));
  }
}

bool Table::comes_before(const Row& left, const Row& right) const {
  const auto weight = [this](const Row& row) {
    const bool callers_first = settings_.graph.order == CallGraphSettings::Order::kCaller;
    const int64_t depth = settings_.children && row.extra != nullptr ? row.extra->depth : 0;
    return std::tuple(row.leader.with_children, callers_first ? depth : -depth,
                      row.leader.self.period);
  };
  if (weight(left) != weight(right)) return weight(left) > weight(right);
  for (size_t member = 1; member < totals_.size(); ++member) {
    const auto order = left.share(member).with_children <=> right.share(member).with_children;
    if (order != 0) return order > 0;
  }
  const auto order = position_of(left.face) <=> position_of(right.face);
  return (order != 0 ? order : compare_cells(left.face, right.face)) < 0;
}

std::vector<Row*> Table::sorted_rows() {
  // Two numbers decide nearly all of the order, and comes_before() is left with the ties.
  struct Item {
    uint64_t weight;
    uint64_t position;
    Row* row;
  };
  const bool position_is_next = !settings_.children && totals_.size() == 1;
  std::pmr::vector<Item> items(huge_pages());
  items.reserve(rows_.size());
  for (Row& row : rows_) {
    items.push_back({row.leader.with_children, position_is_next ? position_of(row.face) : 0, &row});
  }
  std::pmr::vector<Item> spare(huge_pages());
  radix_sort(items, spare, [](const Item& item) { return item.position; });
  radix_sort(items, spare, [](const Item& item) { return ~item.weight; });
  for (auto first = items.begin(), end = first; first != items.end(); first = end) {
    while (end != items.end() && end->weight == first->weight && end->position == first->position) {
      ++end;
    }
    if (end - first == 1) continue;
    std::sort(first, end, [this](const Item& left, const Item& right) {
      return comes_before(*left.row, *right.row);
    });
  }

  std::vector<Row*> rows;
  rows.reserve(items.size());
  for (const Item& item : items) rows.push_back(item.row);
  return rows;
}

}  // namespace branchline::output::report
