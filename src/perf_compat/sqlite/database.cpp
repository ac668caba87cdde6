#include "perf_compat/sqlite/database.h"

#include <sqlite3.h>

#include "base/error.h"
#include "base/text.h"

namespace branchline::perf_compat::sqlite {

Database::Database(const std::string& path, std::string name)
    : name_(std::move(name)), handle_(nullptr, sqlite3_close) {
  sqlite3* handle = nullptr;
  // SQLite gives a meaning to names such as "file:x".
  const std::string plain = path.starts_with('/') ? path : "./" + path;
  const int status =
      sqlite3_open_v2(plain.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  check(status);
  // A database that fails halfway is thrown away, so nothing needs to be recoverable.
  execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768; BEGIN");
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  throw Error("cannot write {}: {}", name_, sqlite3_errmsg(handle_.get()));
}

void Database::execute(const std::string& statements) {
  check(sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr));
}

Table::Table(Database& database, std::string_view name, std::string_view columns)
    : database_(database), name_(name), insert_(nullptr, sqlite3_finalize) {
  database.execute(
      fmt::format("CREATE TABLE {} (id integer NOT NULL PRIMARY KEY, {})", name, columns));
  std::string text = fmt::format("INSERT INTO {} VALUES (?", name);
  for (size_t i = split(columns, ',').size(); i != 0; --i) text += ", ?";
  sqlite3_stmt* insert = nullptr;
  database.check(
      sqlite3_prepare_v2(database.handle_.get(), (text + ')').c_str(), -1, &insert, nullptr));
  insert_.reset(insert);
}

void Table::bind(int column, int64_t value) { sqlite3_bind_int64(insert_.get(), column, value); }

void Table::bind(int column, std::string_view text) {
  sqlite3_bind_text(insert_.get(), column, text.empty() ? "" : text.data(), text.size(),
                    SQLITE_TRANSIENT);
}

void Table::step() {
  database_.check(sqlite3_step(insert_.get()));
  sqlite3_reset(insert_.get());
  empty_ = false;
}

void Table::insert_zeros() {
  for (int column = sqlite3_bind_parameter_count(insert_.get()); column > 0; --column)
    bind(column, 0);
  step();
}

void Table::drop() { database_.execute(fmt::format("DROP VIEW {0}_view; DROP TABLE {0}", name_)); }

}  // namespace branchline::perf_compat::sqlite
