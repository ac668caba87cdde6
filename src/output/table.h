#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.h"
#include "query/code/ranking.h"
#include "symbols/short_names.h"

namespace branchline::output {

using TableRows = std::vector<std::vector<std::string>>;

inline void shorten_names(TableRows& rows, size_t column) {
  std::vector<std::string_view> names;
  for (const auto& row : rows) names.emplace_back(row[column]);
  std::vector<std::string> shortened = symbols::short_names(names);
  for (size_t i = 0; i < rows.size(); ++i) rows[i][column] = std::move(shortened[i]);
}

// Appends rows in columns as wide as they need. `alignments` has '<' or '>' for each column, or 'f'
// for one of functions, whose names are shortened.
inline void append_table(std::string& out, std::string_view alignments, TableRows rows) {
  constexpr size_t kWidest = 48;  // a longer cell pushes the rest of its row aside
  if (const size_t column = alignments.find('f'); column != alignments.npos) {
    shorten_names(rows, column);
  }
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i].size() <= kWidest) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0 && row[i].empty()) continue;
      (alignments[i] != '>' ? append_left : append_right)(out += "  ", row[i], widths[i]);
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
  append_table(out, alignments, std::move(rows));
  if (ranking.size > ranking.first.size()) {
    append(out, "  and {} more; see --limit\n", ranking.size - ranking.first.size());
  }
}

}  // namespace branchline::output
