#include "records/records.h"

#include <utility>

#include "records/store.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/os/files.h"
#include "support/text.h"
#include "support/version.h"

namespace veritune {
namespace {

using sqlite::Field;
using sqlite::Row;

/// Larger and older answers are computed again, so that a store stays small.
constexpr size_t largest_answer = size_t{8} << 20;
constexpr int64_t most_answers = 32;
constexpr int64_t most_probes = 2048;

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

std::vector<Field> Records::in_scope(const std::vector<Field>& values) const {
  std::vector<Field> all{scope_.device, scope_.threads, scope_.compiler};
  all.insert(all.end(), values.begin(), values.end());
  return all;
}

std::vector<Row> Records::read(const std::string& statement, const std::string& key) {
  const std::scoped_lock lock(mutex_);
  try {
    return database_.query(statement, in_scope({key}));
  } catch (const sqlite::Failure& failure) {
    const std::string trouble =
        fmt::format("cannot read the record store {}: {}", name_, failure.what());
    if (!is_default_) throw InputError("{}", trouble);
    warn(trouble + "; nothing will be remembered until it is repaired or deleted");
    database_ = open_memory_store();
    return {};
  }
}

void Records::write(const std::string& statement, const std::vector<Field>& values) {
  const std::scoped_lock lock(mutex_);
  try {
    database_.query(statement, in_scope(values));
    return;
  } catch (const sqlite::Failure& failure) {
    warn(fmt::format("cannot write the record store {}: {}; nothing more will be remembered", name_,
                     failure.what()));
  }
  try {
    database_ = database_.copy_to_memory();
    database_.query(statement, in_scope(values));
  } catch (const sqlite::Failure&) {
    database_ = open_memory_store();  // the file is damaged, not just read-only
    database_.query(statement, in_scope(values));
  }
}

std::vector<TrialRecord> Records::trials(const std::string& kernel) {
  std::vector<TrialRecord> trials;
  for (const Row& row : read(
           select("schedule, description, outcome, detail, seconds, champion", "trials", "kernel") +
               " ORDER BY champion DESC, seconds",
           kernel)) {
    trials.push_back({kernel, row.text(0), row.text(1), row.text(2), row.text(3),
                      row.real(4) > 0 ? std::optional(row.real(4)) : std::nullopt,
                      row.integer(5) != 0});
  }
  return trials;
}

std::vector<TrialRecord> Records::champions() {
  std::vector<TrialRecord> best;
  for (const Row& row :
       read(select("kernel, schedule, description, min(seconds)", "trials", "outcome") +
                " AND champion GROUP BY kernel",
            "passed")) {
    best.push_back({row.text(0), row.text(1), row.text(2), "passed", "", row.real(3), true});
  }
  return best;
}

std::string Records::revision() {
  std::string text;
  for (const auto& [summary, table] :
       {std::pair("iif(champion, kernel || schedule || seconds, '')", "trials"),
        std::pair("region || alternative", "choices"),
        std::pair("iif(outcome = 'passed', '', code)", "verdicts")}) {
    for (const Row& row : read(
             select(fmt::format("coalesce(group_concat({}, ''), '')", summary), table, "''"), "")) {
      text += row.text(0);
    }
  }
  return Digest().add(text).hex();
}

void Records::add(const TrialRecord& trial) {
  write(
      "INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
      "SET (outcome, detail, seconds, champion) = "
      "(excluded.outcome, excluded.detail, excluded.seconds, excluded.champion) "
      "WHERE outcome = 'passed' AND (excluded.outcome != 'passed' OR excluded.champion > champion)",
      {trial.kernel, trial.schedule, trial.description, trial.outcome, trial.detail,
       trial.seconds ? Field(*trial.seconds) : Field(), int64_t{trial.champion ? 1 : 0}});
}

void Records::revoke_champion(const std::string& kernel, double seconds) {
  write(
      "UPDATE trials SET champion = 0 WHERE device = ?1 AND threads = ?2 AND compiler = ?3 AND "
      "kernel = ?4 AND seconds < ?5",
      {kernel, seconds});
}

std::optional<size_t> Records::choice(const std::string& region) {
  const std::vector<Row> rows = read(select("alternative", "choices", "region"), region);
  return rows.empty() ? std::nullopt : std::optional<size_t>(rows[0].integer(0));
}

void Records::set_choice(const std::string& region, size_t alternative) {
  write("REPLACE INTO choices VALUES (?, ?, ?, ?, ?)", {region, static_cast<int64_t>(alternative)});
}

std::optional<VerdictRecord> Records::verdict(const std::string& code) {
  const std::vector<Row> rows =
      read(select("outcome, detail", "verdicts", "code"), under_contract(code));
  if (rows.empty()) return std::nullopt;
  return VerdictRecord{rows[0].text(0), rows[0].text(1)};
}

void Records::set_verdict(const std::string& code, const VerdictRecord& verdict) {
  write("REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?)",
        {under_contract(code), verdict.outcome, verdict.detail});
}

std::optional<std::string> Records::answer(const std::string& model) {
  for (const Row& row :
       read("SELECT answer, checksum FROM answers WHERE compiler = ?3 AND model = ?4",
            under_contract(model))) {
    // A damaged answer would accuse right code.
    if (static_cast<int64_t>(checksum(as_bytes(row.text(0)))) == row.integer(1)) return row.text(0);
  }
  return std::nullopt;
}

void Records::set_answer(const std::string& model, std::span<const std::byte> answer) {
  if (answer.size() > largest_answer) return;
  write("REPLACE INTO answers VALUES (?3, ?4, ?5, ?6)",
        {under_contract(model), answer, static_cast<int64_t>(checksum(answer))});
  write("DELETE FROM answers WHERE rowid <= (SELECT max(rowid) FROM answers) - ?4", {most_answers});
}

bool Records::has_probes_table() {
  const std::scoped_lock lock(mutex_);
  // A store in memory that takes this one's place has the table too.
  has_probes_table_ = has_probes_table_ || add_probes_table(database_);
  return has_probes_table_;
}

std::optional<std::string> Records::probes(const std::string& kernel) {
  if (!has_probes_table()) return std::nullopt;
  for (const Row& row : read("SELECT probes FROM probes WHERE compiler = ?3 AND kernel = ?4",
                             under_contract(kernel))) {
    const std::string content = row.text(0);
    if (const auto probes = unsealed(as_bytes(content))) return std::string(as_text(*probes));
  }
  return std::nullopt;
}

void Records::set_probes(const std::string& kernel, std::span<const std::byte> probes) {
  if (!has_probes_table()) return;
  const std::string content = sealed(probes);
  write("REPLACE INTO probes VALUES (?3, ?4, ?5)", {under_contract(kernel), as_bytes(content)});
  write("DELETE FROM probes WHERE rowid <= (SELECT max(rowid) FROM probes) - ?4", {most_probes});
}

std::vector<KernelSummary> summarize_store(const std::filesystem::path& path) {
  sqlite::Database database = open_existing_store(path);
  std::vector<KernelSummary> summaries;
  try {
    // With min(), SQLite takes the other plain columns from the row that has the minimum.
    for (const Row& row : database.query(
             "SELECT device, threads, compiler, description, count(*), sum(outcome != 'passed'), "
             "iif(champion, schedule, ''), min(iif(champion, seconds, NULL)) AS best FROM trials "
             "GROUP BY device, threads, compiler, kernel ORDER BY device, threads, compiler, best "
             "DESC")) {
      summaries.push_back({{row.text(0), row.integer(1), row.text(2)},
                           row.text(3),
                           row.integer(4),
                           row.integer(5),
                           row.text(6),
                           row.real(7)});
    }
  } catch (const sqlite::Failure& failure) {
    throw InputError("cannot read the record store {}: {}", quote(path.string()), failure.what());
  }
  return summaries;
}

}  // namespace veritune
