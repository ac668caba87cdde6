#include "perf_compat/report/table.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "perf_compat/report/access.h"
#include "perfdata/event.h"

namespace branchline::perf_compat::report {
namespace {

using perfdata::CpuMode;

char level_of(CpuMode mode) {
  if (mode == CpuMode::kUser) return '.';
  return mode == CpuMode::kKernel ? 'k' : 'H';
}

std::string_view image_name(const FunctionOrAddress& place) {
  return place.image != nullptr ? place.image->short_name() : std::string_view();
}

uint64_t position_of(const Face& face) {
  return face.place->symbol != nullptr ? face.place->symbol->start : face.address;
}

}  // namespace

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

char branch_level(const FunctionOrAddress& place) {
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
  const auto code = [](const FunctionOrAddress& place, std::string_view image,
                       uint64_t address) -> Cell {
    if (place.symbol == nullptr) return {{}, address, UINT64_MAX};
    return {image, place.symbol->start, place.image->file().index};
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
    case Key::kSourceLine: return {face.place->source_name().line};
    case Key::kSourceFile: return {face.place->source_name().file};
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
        *last = {&value.text.front(), std::hash<std::string_view>()(value.text)};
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

void Table::add(size_t member, const Origin& origin, const FunctionOrAddress& place,
                const Tally& tally) {
  totals_[member] += tally.weight;
  if (origin.hidden) return;
  // perf 6.1 knows nameless code by its offset where it was sampled, but by its address where it
  // is a caller or a branch's target. So one instruction can have two rows.
  add(member,
      {&origin, &place, settings_.branches ? place.address : place.relative_address,
       level_of(origin.sample_mode), tally.first_time},
      tally.weight);
}

void Table::add(const perfdata::Event& event, AddressCounts counts) {
  std::vector<std::optional<Face>> faces;
  for (const Site* site : counts.sites) {
    const Origin& origin = *site->origin;
    faces.emplace_back();
    if (origin.event != &event || origin.hidden) continue;
    faces.back() = {&origin, &site->place, 0, level_of(origin.sample_mode), Tally().first_time};
  }
  const bool row_each = settings_.has(Key::kSymbol) && settings_.order.empty();
  for (const AddressCount& count : counts.counts) {
    if (counts.sites[count.site]->origin->event == &event) totals_[0] += count.weight;
    if (row_each || !faces[count.site]) continue;
    Face face = *faces[count.site];
    face.address = count.address;
    add(0, face, count.weight);
  }
  if (row_each) address_rows_.add(counts.counts, std::move(faces));
}

void Table::add(size_t member, Face face, Weight weight) {
  const Origin& origin = *face.origin;
  ++tallies_;
  Row& own = row_for(face);
  own.share(member).self += weight;
  own.share(member).with_children += weight.period;
  own.last_tally = tallies_;
  if (origin.stack == nullptr) return;

  const Path path = Path::of(*origin.stack, settings_.graph, weight);
  add_path(own, member, path);
  for (size_t i = 0; settings_.children && i < path.size; ++i) {
    face.place = &path[i];
    face.address = path[i].address;
    if (path[i].image != nullptr) face.level = level_of(path[i].mode);
    Row& row = row_for(face);
    if (std::exchange(row.last_tally, tallies_) == tallies_) continue;
    row.share(member).with_children += weight.period;
    add_path(row, member, path.from(i));
  }
}

// Figures fall, and keys rise.
std::strong_ordering Table::compare_field(Field field, const Row& left, const Row& right) {
  switch (field.figure) {
    case Figure::kChildren: return right.leader.with_children <=> left.leader.with_children;
    case Figure::kSamples: return right.leader.self.samples <=> left.leader.self.samples;
    case Figure::kSelf:
    case Figure::kPeriod: return right.leader.self.period <=> left.leader.self.period;
    case Figure::kNone: break;
  }
  const auto name = [&](const Row& row) {
    const symbols::Symbol* symbol = row.face.place->symbol;
    return field.key == Key::kSymbol && symbol != nullptr ? symbol->name : std::string_view();
  };
  const auto order = name(left) <=> name(right);
  return order != 0 ? order : cell(field.key, left.face) <=> cell(field.key, right.face);
}

bool Table::comes_before(const Row& left, const Row& right) const {
  for (const Field field : settings_.order) {
    if (const auto order = compare_field(field, left, right); order != 0) return order < 0;
  }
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

void Table::sort() {
  // What decides most comparisons is copied out, so that they touch no row.
  std::vector<std::pair<uint64_t, Row*>> items;
  items.reserve(rows_.size());
  for (Row& row : rows_)
    items.emplace_back(settings_.order.empty() ? row.leader.with_children : 0, &row);
  std::ranges::sort(items, [this](const auto& left, const auto& right) {
    return left.first != right.first ? left.first > right.first
                                     : comes_before(*left.second, *right.second);
  });
  for (const auto& [weight, row] : items) sorted_.push_back(row);
  address_rows_.sort(
      [this](const Face& left, const Face& right) { return compare_cells(left, right); });
}

void Table::for_each_row(const std::function<bool(Row&)>& visit) {
  auto next = sorted_.begin();
  for (size_t i = 0; i < address_rows_.size(); ++i) {
    Row row = address_rows_[i];
    while (next != sorted_.end() && (*next)->leader.with_children >= row.leader.with_children &&
           comes_before(**next, row)) {
      if (!visit(**next++)) return;
    }
    if (!visit(row)) return;
  }
  while (next != sorted_.end() && visit(**next)) ++next;
}

void Table::for_each_face(const std::function<void(const Face&)>& visit) const {
  for (const Row& row : rows_) visit(row.face);
  for (const Face& face : address_rows_.faces()) visit(face);
}

}  // namespace branchline::perf_compat::report
