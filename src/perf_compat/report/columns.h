#pragma once

#include <optional>
#include <string>
#include <vector>

#include "history/history.h"
#include "perf_compat/report/table.h"

namespace branchline::perf_compat::report {

// Lays out the lines of one table.
class Columns {
 public:
  // All rows count towards the widths, even those that will not be printed.
  Columns(const Settings& settings, const history::History& history, const Table& table);

  void append_headings(std::string& out) const;
  void append_row(std::string& out, const Row& row);

 private:
  struct Column {
    std::string_view heading;
    size_t width;
    Figure figure;
    Key key;  // if there is no figure
  };

  std::string_view last_comm(const Origin& origin) const;
  size_t width_needed(Key key, const Face& face) const;
  bool differs_in_address_alone(const Row& row) const;
  void lay_out(const Row& row);
  void append_figure(std::string& out, Figure figure, const Row& row) const;
  void append_key(std::string& out, const Column& column, const Row& row) const;

  const Settings& settings_;
  const history::History& history_;
  const std::vector<Weight>& totals_;
  std::vector<Column> columns_;
  std::optional<Row> laid_out_;
  std::string line_;                              // of that row
  std::vector<size_t> address_ends_;              // where its address ends, wherever it is shown
  mutable std::optional<history::Thread> ended_;  // the last thread that was looked up
};

}  // namespace branchline::perf_compat::report
