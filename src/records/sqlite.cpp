#include "records/sqlite.h"

#include <sqlite3.h>

#include "support/overloaded.h"

namespace veritune::sqlite {
namespace {

constexpr int lock_wait_milliseconds = 60'000;

int bind(sqlite3_stmt* statement, int position, const Field& value) {
  return match(
      value, [&](std::monostate) { return sqlite3_bind_null(statement, position); },
      [&](int64_t number) { return sqlite3_bind_int64(statement, position, number); },
      [&](double number) { return sqlite3_bind_double(statement, position, number); },
      [&](const std::string& text) {
        return sqlite3_bind_text64(statement, position, text.data(), text.size(), nullptr,
                                   SQLITE_UTF8);
      },
      [&](std::span<const std::byte> blob) {
        return sqlite3_bind_blob64(statement, position, blob.data(), blob.size(), nullptr);
      });
}

Field read_column(sqlite3_stmt* statement, int column) {
  switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL: return std::monostate();
    case SQLITE_INTEGER: return int64_t{sqlite3_column_int64(statement, column)};
    case SQLITE_FLOAT: return sqlite3_column_double(statement, column);
    default: {
      const auto* start = static_cast<const char*>(sqlite3_column_blob(statement, column));
      return std::string(start, start + sqlite3_column_bytes(statement, column));
    }
  }
}

template <class Kind>
Kind get_or_empty(const Field& field) {
  const Kind* value = std::get_if<Kind>(&field);
  return value != nullptr ? *value : Kind();
}

}  // namespace

int64_t Row::integer(size_t column) const {
  return get_or_empty<int64_t>(fields.at(column));
}

double Row::real(size_t column) const {
  return get_or_empty<double>(fields.at(column));
}

std::string Row::text(size_t column) const {
  return get_or_empty<std::string>(fields.at(column));
}

Database::Database(const std::string& path, Access access) {
  sqlite3* opened = nullptr;
  const int flags = SQLITE_OPEN_READWRITE | (access == Access::create ? SQLITE_OPEN_CREATE : 0);
  const int status = sqlite3_open_v2(path.c_str(), &opened, flags, nullptr);
  handle_ = {opened, sqlite3_close};
  require(status == SQLITE_OK);
  sqlite3_busy_timeout(opened, lock_wait_milliseconds);
}

void Database::require(bool succeeded) const {
  if (!succeeded) throw Failure("{}", sqlite3_errmsg(handle_.get()));
}

std::vector<Row> Database::query(const std::string& statement, const std::vector<Field>& values) {
  sqlite3_stmt* prepared = nullptr;
  require(sqlite3_prepare_v2(handle_.get(), statement.c_str(), -1, &prepared, nullptr) ==
          SQLITE_OK);
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(prepared,
                                                                         sqlite3_finalize);
  int position = 0;
  for (const Field& value : values) require(bind(prepared, ++position, value) == SQLITE_OK);
  std::vector<Row> rows;
  int status = 0;
  while ((status = sqlite3_step(prepared)) == SQLITE_ROW) {
    Row& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(prepared); ++column) {
      row.fields.push_back(read_column(prepared, column));
    }
  }
  require(status == SQLITE_DONE);
  return rows;
}

void Database::execute(const std::string& statements) {
  require(sqlite3_exec(handle_.get(), statements.c_str(), nullptr, nullptr, nullptr) == SQLITE_OK);
}

Database Database::copy_to_memory() {
  const Database copy = in_memory();
  sqlite3_backup* backup = sqlite3_backup_init(copy.handle_.get(), "main", handle_.get(), "main");
  copy.require(backup != nullptr);
  const int status = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (status != SQLITE_DONE) throw Failure("{}", sqlite3_errstr(status));
  return copy;
}

}  // namespace veritune::sqlite
