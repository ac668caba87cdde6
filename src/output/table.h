#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "query/code/ranking.h"

namespace branchline::output {

using TableRows = std::vector<std::vector<std::string>>;

// Appends rows in columns as wide as they need. `alignments` has '<' or '>' for each column.
inline void append_table(std::string& out, std::string_view alignments, const TableRows& rows) {
  constexpr size_t kWidest = 48;  // a longer cell pushes the rest of its row aside
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].size() <= kWidest) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0 && row[i].empty()) continue;
      (alignments[i] == '<' ? append_left : append_right)(out += "  ", row[i], widths[i]);
    }
    out.resize(out.find_last_not_of(' ') + 1);
    out += '\n';
  }
}

// A table with a title, unless there are no items. `heading` may be empty.
template <typename Item>
void append_ranking(std::string& out, std::string_view title,
                    const query::code::Ranking<Item>& ranking, std::string_view alignments,
                    const TableRows& heading, auto add_rows) {
  if (ranking.size == 0) return;
  append(out, "{}{}\n", out.empty() ? "" : "\n", title);
  TableRows rows = heading;
  for (const Item& item : ranking.first) add_rows(item, rows);
  append_table(out, alignments, rows);
  if (ranking.size > ranking.first.size()) {
    append(out, "  and {} more; see --limit\n", ranking.size - ranking.first.size());
  }
}

}  // namespace branchline::output
