#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <functional>
#include <string_view>
#include <vector>

#include "perf_compat/report/address_rows.h"
#include "perf_compat/report/row.h"
#include "perf_compat/report/settings.h"
#include "perf_compat/report/stable_map.h"
#include "perf_compat/report/tally.h"

namespace branchline::perf_compat::report {

// The rows of one event, or of one group of events.
class Table {
 public:
  Table(const Settings& settings, size_t members)
      : settings_(settings), totals_(members), last_texts_(settings.keys.size()) {}

  // `origin` and `place` must outlive the table.
  void add(size_t member, const Origin& origin, const FunctionOrAddress& place, const Tally& tally);
  // Takes those of `event`, which is in no group.
  void add(const perfdata::Event& event, AddressCounts counts);

  const std::vector<Weight>& totals() const { return totals_; }  // by member

  // By Settings::order, and then heaviest first. Of equal rows, callers come before their callees,
  // then low addresses first.
  void sort();
  // These are for a sorted table. It visits rows for as long as `visit` returns true.
  void for_each_row(const std::function<bool(Row&)>& visit);
  // Rows that differ only in an address may have one face between them.
  void for_each_face(const std::function<void(const Face&)>& visit) const;

 private:
  // One key's value.
  struct Cell {
    std::string_view text;
    uint64_t first = 0;
    uint64_t second = 0;

    std::strong_ordering operator<=>(const Cell& other) const;
  };
  struct HashedText {
    const char* text = nullptr;
    uint64_t hash = 0;
  };

  static Cell cell(Key key, const Face& face);
  std::strong_ordering compare_cells(const Face& left, const Face& right) const;
  uint64_t hash_cells(const Face& face);
  static std::strong_ordering compare_field(Field field, const Row& left, const Row& right);
  bool comes_before(const Row& left, const Row& right) const;
  void add(size_t member, Face face, Weight weight);
  Row& row_for(const Face& face);
  void add_path(Row& row, size_t member, const Path& path);

  const Settings& settings_;
  std::vector<Weight> totals_;
  StableSet<Row> rows_;
  std::vector<Row*> sorted_;
  AddressRows address_rows_;
  std::deque<Row::Extra> extras_;
  std::vector<HashedText> last_texts_;  // by key
  uint64_t tallies_ = 0;
};

// The letter for an end of a branch.
char branch_level(const FunctionOrAddress& place);

}  // namespace branchline::perf_compat::report
