#include "records/records.h"

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/VariadicBind.h>

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/os/files.h"
#include "support/text.h"
#include "support/version.h"

namespace veritune {
namespace {

struct Row {
  std::string text(int column) const { return statement.getColumn(column).getString(); }
  int64_t integer(int column) const { return statement.getColumn(column).getInt64(); }
  double real(int column) const { return statement.getColumn(column).getDouble(); }

  const SQLite::Statement& statement;
};

/// Values are always bound, never spliced into the statement.
template <class Visit, class... Values>
void query(const Database& database, const std::string& sql, Visit visit, const Values&... values) {
  SQLite::Statement statement(*database, sql);
  SQLite::bind(statement, values...);
  while (statement.executeStep()) visit(Row{statement});
}

std::string select(std::string_view columns, std::string_view table, std::string_view key) {
  return fmt::format(
      "SELECT {} FROM {} WHERE device = ?1 AND threads = ?2 AND compiler = ?3 AND {} = ?4", columns,
      table, key);
}

/// What an earlier, laxer check has left must not vouch for anything.
std::string under_contract(const std::string& key) {
  return fmt::format("{} {}", key, contract_version);
}

}  // namespace

Records::Records(const std::optional<std::filesystem::path>& path, RecordScope scope)
    : name_(quote(path.value_or(default_store_path()).string())),
      is_default_(!path),
      scope_(std::move(scope)),
      database_(open_store(path)) {}

template <class Visit>
void Records::read(const std::string& sql, const std::string& key, Visit visit) {
  const std::scoped_lock lock(mutex_);
  try {
    query(database_, sql, visit, scope_.device, scope_.threads, scope_.compiler, key);
  } catch (const SQLite::Exception& failure) {
    const std::string trouble =
        fmt::format("cannot read the record store {}: {}", name_, failure.what());
    if (!is_default_) throw InputError("{}", trouble);
    warn(trouble + "; nothing will be remembered until it is repaired or deleted");
    database_ = open_memory_store();
  }
}

template <class... Values>
void Records::write(const std::string& sql, const Values&... values) {
  const std::scoped_lock lock(mutex_);
  const auto run = [&] {
    query(database_, sql, [](Row) {}, scope_.device, scope_.threads, scope_.compiler, values...);
  };
  try {
    return run();
  } catch (const SQLite::Exception& failure) {
    warn(fmt::format("cannot write the record store {}: {}; nothing more will be remembered", name_,
                     failure.what()));
  }
  try {
    database_ = open_memory_store(database_);
    run();
  } catch (const SQLite::Exception&) {
    database_ = open_memory_store();  // the file is damaged, not just read-only
    run();
  }
}

std::vector<TrialRecord> Records::trials(const std::string& kernel) {
  std::vector<TrialRecord> trials;
  read(select("schedule, description, outcome, detail, seconds, champion", "trials", "kernel") +
           " ORDER BY champion DESC, seconds",
       kernel, [&](Row row) {
         trials.push_back({kernel, row.text(0), row.text(1), row.text(2), row.text(3),
                           row.real(4) > 0 ? std::optional(row.real(4)) : std::nullopt,
                           row.integer(5) != 0});
       });
  return trials;
}

std::vector<Champion> Records::champions(const std::string& structure) {
  std::vector<Champion> best;
  read(select("kernel, extents, schedule, min(seconds)", "trials NATURAL JOIN kernels",
              "structure") +
           " AND champion GROUP BY kernel",
       structure, [&](Row row) {
         const std::string bytes = row.text(1);
         std::vector<int64_t> extents(bytes.size() / sizeof(int64_t));
         std::copy_n(bytes.data(), extents.size() * sizeof(int64_t),
                     reinterpret_cast<char*>(extents.data()));
         best.push_back({row.text(0), extents, row.text(2)});
       });
  return best;
}

void Records::set_key(const std::string& kernel, const KernelKey& key) {
  bool is_set = false;
  read("SELECT 1 FROM kernels WHERE compiler = ?3 AND kernel = ?4", kernel,
       [&](Row) { is_set = true; });
  if (is_set) return;
  write("REPLACE INTO kernels VALUES (?3, ?4, ?5, CAST(?6 AS BLOB))", kernel, key.structure,
        std::string(as_text(std::as_bytes(std::span(key.extents)))));
}

std::string Records::revision() {
  Digest digest;
  for (const auto& [summary, table] :
       {std::pair("iif(champion, kernel || schedule || seconds, '')", "trials"),
        std::pair("region || alternative", "choices"),
        std::pair("iif(outcome = 'passed', '', code)", "verdicts")}) {
    read(select(fmt::format("group_concat({}, '')", summary), table, "''"), "",
         [&](Row row) { digest.add(row.text(0)); });
  }
  return digest.hex();
}

void Records::add(const TrialRecord& trial) {
  write(
      "INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, -1), ?) ON CONFLICT DO UPDATE "
      "SET (outcome, detail, seconds, champion) = "
      "(excluded.outcome, excluded.detail, excluded.seconds, excluded.champion) "
      "WHERE outcome = 'passed' AND (excluded.outcome != 'passed' OR excluded.champion > champion)",
      trial.kernel, trial.schedule, trial.description, trial.outcome, trial.detail,
      trial.seconds.value_or(-1), trial.champion ? 1 : 0);
}

void Records::revoke_champion(const std::string& kernel, double seconds) {
  write(
      "UPDATE trials SET champion = 0 WHERE device = ?1 AND threads = ?2 AND compiler = ?3 AND "
      "kernel = ?4 AND seconds < ?5",
      kernel, seconds);
}

std::optional<size_t> Records::choice(const std::string& region) {
  std::optional<size_t> found;
  read(select("alternative", "choices", "region"), region,
       [&](Row row) { found = row.integer(0); });
  return found;
}

void Records::set_choice(const std::string& region, size_t alternative) {
  write("REPLACE INTO choices VALUES (?, ?, ?, ?, ?)", region, static_cast<int64_t>(alternative));
}

std::optional<VerdictRecord> Records::verdict(const std::string& code) {
  std::optional<VerdictRecord> found;
  const auto take = [&](Row row) { found = {row.text(0), row.text(1)}; };
  const std::string sql = select("outcome, detail", "verdicts", "code");
  read(sql, under_contract(code), take);
  if (!found) read(sql + " AND outcome != 'passed'", code, take);  // a laxer check's failure stands
  return found;
}

void Records::set_verdict(const std::string& code, const VerdictRecord& verdict) {
  write("REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?)", under_contract(code), verdict.outcome,
        verdict.detail);
}

std::optional<std::string> Records::cached(const CacheKind& kind, const std::string& key) {
  std::string stored;
  read(fmt::format("SELECT content FROM cache WHERE compiler = ?3 AND kind = '{}' AND key = ?4",
                   kind.name),
       under_contract(key), [&](Row row) { stored = row.text(0); });
  // Damaged content would accuse right code.
  const auto content = unsealed(as_bytes(stored));
  return content ? std::optional(std::string(as_text(*content))) : std::nullopt;
}

void Records::cache(const CacheKind& kind, const std::string& key,
                    std::span<const std::byte> content) {
  if (content.size() > kind.largest_entry) return;
  write("REPLACE INTO cache VALUES (?3, ?4, ?5, CAST(?6 AS BLOB))", kind.name, under_contract(key),
        sealed(content));
  write(
      "DELETE FROM cache WHERE rowid IN "
      "(SELECT rowid FROM cache WHERE kind = ?4 ORDER BY rowid DESC LIMIT -1 OFFSET ?5)",
      kind.name, kind.most_entries);
}

StoreSummary summarize_store(const std::filesystem::path& path) {
  const Database database = open_existing_store(path);
  try {
    StoreSummary summary{database->execAndGet("PRAGMA user_version").getInt64(), {}};
    // With min(), SQLite takes the other plain columns from the row that has the minimum.
    query(
        database,
        "SELECT device, threads, compiler, description, count(*), sum(outcome != 'passed'), "
        "iif(champion, schedule, ''), min(iif(champion, seconds, NULL)) AS best FROM trials "
        "GROUP BY device, threads, compiler, kernel ORDER BY device, threads, compiler, best DESC",
        [&](Row row) {
          summary.kernels.push_back({{row.text(0), row.integer(1), row.text(2)},
                                     row.text(3),
                                     row.integer(4),
                                     row.integer(5),
                                     row.text(6),
                                     row.real(7)});
        });
    return summary;
  } catch (const SQLite::Exception& failure) {
    throw InputError("cannot read the record store {}: {}", quote(path.string()), failure.what());
  }
}

}  // namespace veritune
