#include "records/store.h"

#include <SQLiteCpp/Backup.h>
#include <SQLiteCpp/Transaction.h>

#include "support/error.h"
#include "support/log.h"
#include "support/os/this_process.h"
#include "support/text.h"

namespace veritune {
namespace {

namespace fs = std::filesystem;

constexpr int64_t application_id = 0x5654524e;  // "VTRN"
constexpr int lock_wait_milliseconds = 60'000;

/// It makes a new store, and migrates an old one. Version 1 had the caches `answers` and `probes`.
constexpr std::string_view schema = R"sql(
CREATE TABLE IF NOT EXISTS trials (
  device TEXT NOT NULL, threads INTEGER NOT NULL, compiler TEXT NOT NULL,
  kernel TEXT NOT NULL, schedule TEXT NOT NULL, description TEXT NOT NULL,
  outcome TEXT NOT NULL, detail TEXT NOT NULL, seconds REAL, champion INTEGER NOT NULL,
  PRIMARY KEY (device, threads, compiler, kernel, schedule),
  CHECK (outcome = 'passed' OR (seconds IS NULL AND NOT champion)));
CREATE TABLE IF NOT EXISTS choices (
  device TEXT NOT NULL, threads INTEGER NOT NULL, compiler TEXT NOT NULL,
  region TEXT NOT NULL, alternative INTEGER NOT NULL,
  PRIMARY KEY (device, threads, compiler, region));
CREATE TABLE IF NOT EXISTS verdicts (
  device TEXT NOT NULL, threads INTEGER NOT NULL, compiler TEXT NOT NULL,
  code TEXT NOT NULL, outcome TEXT NOT NULL, detail TEXT NOT NULL,
  PRIMARY KEY (device, threads, compiler, code));
CREATE TABLE IF NOT EXISTS kernels (
  compiler TEXT NOT NULL, kernel TEXT NOT NULL, structure TEXT NOT NULL, extents BLOB NOT NULL,
  PRIMARY KEY (compiler, kernel));
CREATE TABLE IF NOT EXISTS cache (
  compiler TEXT NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL, content BLOB NOT NULL,
  PRIMARY KEY (kind, compiler, key));
DROP TABLE IF EXISTS answers;
DROP TABLE IF EXISTS probes;
)sql";

/// 0 for a database with nothing in it yet. Throws for anyone else's, or a newer one.
int64_t version_of(const Database& database) {
  SQLite::Statement row(*database,
                        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
                        "FROM pragma_application_id, pragma_user_version");
  row.executeStep();
  const auto [owner, version, tables] = row.getColumns<std::array<int64_t, 3>, 3>();
  if (owner == 0 && tables == 0) return 0;
  if (owner != application_id) throw SQLite::Exception("it is another program's database");
  if (version < 1 || version > store_version) {
    throw SQLite::Exception(
        fmt::format("it has format version {}, and this release reads up to version {}", version,
                    store_version));
  }
  return version;
}

Database migrated(Database database) {
  if (version_of(database) < store_version) {
    SQLite::Transaction transaction(*database, SQLite::TransactionBehavior::IMMEDIATE);
    database->exec(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {}", schema,
                               application_id, store_version));
    transaction.commit();
  }
  // The rollback journal is kept because a store with a write-ahead log cannot be read from a
  // read-only folder. Each statement commits by itself, so a killed process loses nothing.
  database->exec("PRAGMA synchronous = NORMAL");
  return database;
}

/// An absolute path is never taken for a URI or for ":memory:".
Database open_file(const fs::path& path, bool creates) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (!error && creates) fs::create_directories(absolute.parent_path(), error);
  if (error) throw SQLite::Exception(error.message());
  return std::make_shared<SQLite::Database>(
      absolute, SQLite::OPEN_READWRITE | (creates ? SQLite::OPEN_CREATE : 0),
      lock_wait_milliseconds);
}

std::string trouble_with(const fs::path& path, const SQLite::Exception& failure) {
  return fmt::format("cannot use the record store {}: {}", quote(path.string()), failure.what());
}

}  // namespace

fs::path default_store_path() {
  return cache_folder() / "records.db";
}

fs::path folder_beside(const std::optional<fs::path>& store, std::string_view purpose) {
  return store.value_or(default_store_path()).replace_extension() += fmt::format("-{}", purpose);
}

Database open_memory_store(const Database& content) {
  const auto database = std::make_shared<SQLite::Database>(":memory:", SQLite::OPEN_READWRITE);
  try {
    if (content) SQLite::Backup(*database, *content).executeStep();
    return migrated(database);
  } catch (const SQLite::Exception&) {
    if (!content) throw;
    return open_memory_store();
  }
}

Database open_store(const std::optional<fs::path>& path) {
  const fs::path file = path.value_or(default_store_path());
  Database readable;
  try {
    const Database database = open_file(file, true);
    if (version_of(database) > 0) readable = database;
    return migrated(database);
  } catch (const SQLite::Exception& failure) {
    if (path && !readable) throw InputError("{}", trouble_with(file, failure));
    warn(trouble_with(file, failure) + (readable ? "; it is read, but" : ";") +
         " nothing will be remembered");
    return open_memory_store(readable);
  }
}

Database open_existing_store(const fs::path& path) {
  try {
    const Database database = open_file(path, false);
    return version_of(database) > 0 ? database : open_memory_store();
  } catch (const SQLite::Exception& failure) {
    throw InputError("{}", trouble_with(path, failure));
  }
}

}  // namespace veritune
