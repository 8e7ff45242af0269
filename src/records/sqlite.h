#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "support/error.h"

struct sqlite3;

namespace veritune::sqlite {

class Failure : public Error {
  using Error::Error;
};

/// Text and blobs are both read as strings.
using Field =
    std::variant<std::monostate, int64_t, double, std::string, std::span<const std::byte>>;

struct Row {
  std::vector<Field> fields;

  int64_t integer(size_t column) const;
  double real(size_t column) const;
  std::string text(size_t column) const;
};

/// A connection. It waits for other processes' locks.
class Database {
 public:
  enum class Access : uint8_t { existing, create };

  Database(const std::string& path, Access access);
  static Database in_memory() { return {":memory:", Access::create}; }

  /// One statement. Values are always bound, never spliced into it.
  std::vector<Row> query(const std::string& statement, const std::vector<Field>& values = {});

  /// Several statements, with no values and no results.
  void execute(const std::string& statements);

  Database copy_to_memory();

 private:
  void require(bool succeeded) const;

  std::shared_ptr<sqlite3> handle_;
};

}  // namespace veritune::sqlite
