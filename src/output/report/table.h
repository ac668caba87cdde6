#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

#include "output/report/call_graph.h"
#include "output/report/settings.h"
#include "output/report/stable_map.h"
#include "output/report/tally.h"

namespace branchline::output::report {

// What a row shows. The samples of a row agree on its keys, but may differ in the rest, such as
// the thread whose name sets a column's width. As in perf, the earliest speaks for them all.
struct Face {
  const Origin* origin = nullptr;
  const Place* place = nullptr;  // the sample's, or one of its callers'
  uint64_t address = 0;          // to show if the place has no symbol
  char level = '.';              // the letter in "[k]"
  uint64_t time = 0;
};

struct Row {
  struct Share {
    Weight self;
    uint64_t with_children = 0;
  };

  Face face;
  std::vector<Share> shares;  // for each event of the group
  std::vector<Path> paths;    // of the group's leader
  uint32_t depth = 0;         // of the longest path
  uint64_t last_tally = 0;    // keeps a recursive function from counting twice
};

// The rows of one event, or of one group of events.
class Table {
 public:
  Table(const Settings& settings, size_t members) : settings_(settings), totals_(members) {}

  // `origin` must outlive the table.
  void add(size_t member, const Origin& origin, const Tally& tally);

  const std::vector<Weight>& totals() const { return totals_; }  // by member
  // Heaviest first. Of equal rows, callers come before their callees, then low addresses first.
  std::vector<Row*> sorted_rows();

 private:
  // One key's value.
  struct Cell {
    std::string_view text;
    uint64_t first = 0;
    uint64_t second = 0;

    bool operator==(const Cell& other) const { return (*this <=> other) == 0; }
    std::strong_ordering operator<=>(const Cell& other) const;
  };
  using Cells = std::vector<Cell>;
  struct Hash {
    size_t operator()(const Cells& cells) const;
  };

  static Cell cell(Key key, const Face& face);
  Row& row_for(const Face& face);
  void add_path(Row& row, size_t member, const Path& path) const;

  const Settings& settings_;
  std::vector<Weight> totals_;
  StableMap<Cells, Row, Hash> rows_;
  Cells cells_;
  uint64_t tallies_ = 0;
};

// The letter for an end of a branch.
char branch_level(const Place& place);

}  // namespace branchline::output::report
