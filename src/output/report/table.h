#pragma once

#include <compare>
#include <cstdint>
#include <deque>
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

    bool operator==(const Share&) const = default;
  };
  // Kept apart, since an exact profile has a great many rows and needs none of this.
  struct Extra {
    std::vector<Share> shares;  // of the group's other events
    std::vector<Path> paths;
    uint32_t depth = 0;  // of the longest path
  };

  Face face;
  Share leader;  // the group's first event, whose paths are kept
  Extra* extra = nullptr;
  uint64_t last_tally = 0;  // keeps a recursive function from counting twice

  Share& share(size_t member) { return member == 0 ? leader : extra->shares[member - 1]; }
  const Share& share(size_t member) const {
    return member == 0 ? leader : extra->shares[member - 1];
  }
};

// The rows of one event, or of one group of events.
class Table {
 public:
  Table(const Settings& settings, size_t members)
      : settings_(settings), totals_(members), last_texts_(settings.keys.size()) {}

  // `origin` and `place` must outlive the table.
  void add(size_t member, const Origin& origin, const Place& place, const Tally& tally);

  const std::vector<Weight>& totals() const { return totals_; }  // by member
  const StableSet<Row>& rows() const { return rows_; }
  // Heaviest first. Of equal rows, callers come before their callees, then low addresses first.
  std::vector<Row*> sorted_rows();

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
  bool comes_before(const Row& left, const Row& right) const;
  Row& row_for(const Face& face);
  void add_path(Row& row, size_t member, const Path& path);

  const Settings& settings_;
  std::vector<Weight> totals_;
  StableSet<Row> rows_;
  std::deque<Row::Extra> extras_;
  std::vector<HashedText> last_texts_;  // by key
  uint64_t tallies_ = 0;
};

// The letter for an end of a branch.
char branch_level(const Place& place);

}  // namespace branchline::output::report
