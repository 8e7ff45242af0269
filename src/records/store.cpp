#include "records/store.h"

#include "support/log.h"
#include "support/os/this_process.h"
#include "support/text.h"

namespace veritune {
namespace {

namespace fs = std::filesystem;
using sqlite::Database;

constexpr int64_t application_id = 0x5654524e;  // "VTRN"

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
CREATE TABLE IF NOT EXISTS answers (
  compiler TEXT NOT NULL, model TEXT NOT NULL, answer BLOB NOT NULL, checksum INTEGER NOT NULL,
  PRIMARY KEY (compiler, model));
)sql";

/// A cache, which a store of this version may lack.
constexpr std::string_view probes_schema = R"sql(
CREATE TABLE IF NOT EXISTS probes (
  compiler TEXT NOT NULL, kernel TEXT NOT NULL, probes BLOB NOT NULL, PRIMARY KEY (compiler, kernel))
)sql";

/// False for a database with nothing in it yet. Throws for anyone else's, or a newer one.
bool has_schema(Database& database) {
  const sqlite::Row row = database.query(
      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
      "FROM pragma_application_id, pragma_user_version")[0];
  if (row.integer(0) == 0 && row.integer(2) == 0) return false;
  if (row.integer(0) != application_id) throw sqlite::Failure("it is another program's database");
  if (row.integer(1) != store_version) {
    throw sqlite::Failure("it has format version {}, and this release reads version {}",
                          row.integer(1), store_version);
  }
  return true;
}

Database with_schema(Database database) {
  if (!has_schema(database)) {
    database.execute(fmt::format(
        "BEGIN IMMEDIATE; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT", schema,
        application_id, store_version));
  }
  // The rollback journal is kept because a store with a write-ahead log cannot be read from a
  // read-only folder. Each statement commits by itself, so a killed process loses nothing.
  database.execute("PRAGMA synchronous = NORMAL");
  return database;
}

/// An absolute path is never taken for a URI or for ":memory:".
Database open_file(const fs::path& path, Database::Access access) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (!error && access == Database::Access::create) {
    fs::create_directories(absolute.parent_path(), error);
  }
  if (error) throw sqlite::Failure("{}", error.message());
  return {absolute, access};
}

std::string trouble_with(const fs::path& path, const sqlite::Failure& failure) {
  return fmt::format("cannot use the record store {}: {}", quote(path.string()), failure.what());
}

}  // namespace

fs::path default_store_path() {
  return cache_folder() / "records.db";
}

fs::path folder_beside(const std::optional<fs::path>& store, std::string_view purpose) {
  return store.value_or(default_store_path()).replace_extension() += fmt::format("-{}", purpose);
}

bool add_probes_table(Database& database) {
  try {
    database.execute(std::string(probes_schema));
    return true;
  } catch (const sqlite::Failure&) {
    return false;
  }
}

Database open_memory_store() {
  Database database = with_schema(Database::in_memory());
  add_probes_table(database);
  return database;
}

Database open_store(const std::optional<fs::path>& path) {
  const fs::path file = path.value_or(default_store_path());
  try {
    return with_schema(open_file(file, Database::Access::create));
  } catch (const sqlite::Failure& failure) {
    if (path) throw InputError("{}", trouble_with(file, failure));
    warn(trouble_with(file, failure) + "; nothing will be remembered");
    return open_memory_store();
  }
}

Database open_existing_store(const fs::path& path) {
  try {
    Database database = open_file(path, Database::Access::existing);
    return has_schema(database) ? database : open_memory_store();
  } catch (const sqlite::Failure& failure) {
    throw InputError("{}", trouble_with(path, failure));
  }
}

}  // namespace veritune
