#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "records/store.h"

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

/// What kernels are compared by, when one borrows another's schedule.
struct KernelKey {
  std::string structure;
  std::vector<int64_t> extents;
};

struct Champion {
  std::string kernel;
  std::vector<int64_t> extents;
  std::string schedule;
};

/// What is slow to work out and holds for every device: the reference's outputs for a model, or
/// what an artifact stores of a kernel's probes. Only the latest are kept, so that a store stays
/// small.
struct CacheKind {
  const char* name;
  int64_t most_entries;
  size_t largest_entry;
};
inline constexpr CacheKind cached_answers{"answer", 32, size_t{8} << 20};
inline constexpr CacheKind cached_probes{"probes", 2048, size_t{8} << 20};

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

  /// The best of each kernel whose key has been set, and has this structure.
  std::vector<Champion> champions(const std::string& structure);
  void set_key(const std::string& kernel, const KernelKey& key);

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

  std::optional<std::string> cached(const CacheKind& kind, const std::string& key);
  void cache(const CacheKind& kind, const std::string& key, std::span<const std::byte> content);

 private:
  /// The scope's three fields are the statement's ?1, ?2 and ?3.
  template <class Visit>
  void read(const std::string& sql, const std::string& key, Visit visit);
  template <class... Values>
  void write(const std::string& sql, const Values&... values);

  std::string name_;
  bool is_default_;
  RecordScope scope_;
  std::mutex mutex_;
  Database database_;
};

struct KernelSummary {
  RecordScope scope;
  std::string description;
  int64_t trials = 0;
  int64_t rejected = 0;
  std::string best_schedule;  ///< empty if it has no champion
  double best_seconds = 0;
};

struct StoreSummary {
  int64_t version;
  std::vector<KernelSummary> kernels;  ///< every tuned one, in every scope
};

StoreSummary summarize_store(const std::filesystem::path& path);

}  // namespace veritune
