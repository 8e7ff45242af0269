#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "records/sqlite.h"

namespace veritune {

/// What a time or a verdict holds for.
struct RecordScope {
  std::string device;
  int64_t threads = 1;
  std::string compiler;
};

struct TrialRecord {
  std::string kernel;  ///< a digest
  std::string schedule;
  std::string description;
  std::string outcome;
  std::string detail;

  /// The incumbent's seconds times the ratio measured against it, so that times stay comparable
  /// while a machine's speed drifts. A rejected trial has none.
  std::optional<double> seconds;

  /// It beat its incumbent twice and passed the shipping check. Only a champion can be best.
  bool champion = false;
};

struct VerdictRecord {
  std::string outcome;
  std::string detail;
};

/// One scope's view of a store. Threads and processes may share the store. If it cannot be
/// written, the records go on in memory, with a warning.
class Records {
 public:
  Records(const std::optional<std::filesystem::path>& path, RecordScope scope);

  /// Champions come first, and the fastest first among them.
  std::vector<TrialRecord> trials(const std::string& kernel);

  /// The best of each kernel, with its description and its schedule.
  std::vector<TrialRecord> champions();

  /// A text that changes with anything that could change what a compile picks.
  std::string revision();

  /// A schedule keeps its first record, unless it becomes a champion or is rejected.
  void add(const TrialRecord& trial);

  /// The kernel's champions that took less than this are champions no more.
  void revoke_champion(const std::string& kernel, double seconds);

  std::optional<size_t> choice(const std::string& region);
  void set_choice(const std::string& region, size_t alternative);

  std::optional<VerdictRecord> verdict(const std::string& code);
  void set_verdict(const std::string& code, const VerdictRecord& verdict);

  /// The reference's outputs for a model, which hold for every device.
  std::optional<std::string> answer(const std::string& model);
  void set_answer(const std::string& model, std::span<const std::byte> answer);

  /// What an artifact stores of a kernel's probes, which holds for every device too.
  std::optional<std::string> probes(const std::string& kernel);
  void set_probes(const std::string& kernel, std::span<const std::byte> probes);

 private:
  bool has_probes_table();

  /// The scope's three fields are the statement's ?1, ?2 and ?3.
  std::vector<sqlite::Row> read(const std::string& statement, const std::string& key);
  void write(const std::string& statement, const std::vector<sqlite::Field>& values);
  std::vector<sqlite::Field> in_scope(const std::vector<sqlite::Field>& values) const;

  std::string name_;
  bool is_default_;
  RecordScope scope_;
  std::mutex mutex_;
  sqlite::Database database_;
  bool has_probes_table_ = false;
};

struct KernelSummary {
  RecordScope scope;
  std::string description;
  int64_t trials = 0;
  int64_t rejected = 0;
  std::string best_schedule;  ///< empty if it has no champion
  double best_seconds = 0;
};

/// Every tuned kernel of a store, in every scope.
std::vector<KernelSummary> summarize_store(const std::filesystem::path& path);

}  // namespace veritune
