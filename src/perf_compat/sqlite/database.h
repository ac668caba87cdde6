#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace branchline::perf_compat::sqlite {

// A new database, filled in one transaction. Every failure is an Error.
class Database {
 public:
  // `name` is for messages.
  Database(const std::string& path, std::string name);

  void execute(const std::string& statements);

 private:
  friend class Table;

  void check(int status) const;

  std::string name_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

class Table {
 public:
  // Creates it, with an id and then `columns`.
  Table(Database& database, std::string_view name, std::string_view columns);

  template <typename... Values>
  void insert(uint64_t id, const Values&... values) {
    int column = 1;
    bind(column, id);
    (bind(++column, values), ...);
    step();
  }

  uint64_t new_id() { return ++last_id_; }

  // Returns the id that it gave to the row.
  template <typename... Values>
  uint64_t add(const Values&... values) {
    insert(new_id(), values...);
    return last_id_;
  }

  // A row with id 0, which others refer to when they have nothing to refer to.
  void insert_zeros();
  bool empty() const { return empty_; }
  // With its view.
  void drop();

 private:
  void bind(int column, int64_t value);  // numbers from 2^63 up become negative, as in perf
  void bind(int column, std::string_view text);
  void step();

  Database& database_;
  std::string_view name_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> insert_;
  uint64_t last_id_ = 0;
  bool empty_ = true;
};

}  // namespace branchline::perf_compat::sqlite
