#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "compile/compile.h"
#include "compile/plan/weight_pool.h"
#include "import/import.h"
#include "import/ranges.h"
#include "runtime/module.h"
#include "session/executor.h"
#include "session/interface.h"
#include "session/run_path.h"
#include "tensor/seed.h"

namespace veritune {

/// A model that runs on any shapes that it takes. When it first meets shapes, or values that decide
/// other shapes, it compiles a variant for all that are like them; or where the target needs fixed
/// shapes, for just those. Its variants share their weights, threads and working memory.
///
/// Runs from several threads overlap. One variant is compiled at a time, which delays only the
/// calls that have to compile too. A CancellationScope ends a call, and leaves the session usable.
class Session {
 public:
  /// Beyond this many variants and parts, the one that was used least recently goes.
  static constexpr size_t most_cached = 64;

  using Outputs = std::vector<std::pair<std::string, Tensor>>;

  /// One part of a run, with the time of each of its steps.
  struct Timing {
    std::shared_ptr<const Module> module;
    std::vector<StepTime> steps;
  };

  /// Nothing is compiled yet.
  Session(Model model, CompileOptions options);

  /// What a file holds, and no more. Each artifact is loaded as by `load_module`.
  Session(const Artifacts& artifacts, CompileOptions options);

  /// Keeps a whole variant of the model that has just been compiled with the same options.
  void adopt(const Compiled& compiled);

  /// Compiles now, for good, as much as these shapes decide. False if that is not all of the model.
  bool prepare(const InputShapes& shapes);
  /// The same for every shape in the ranges, as `import_ranges` takes them.
  bool prepare_ranges(const InputRanges& ranges);

  /// Compiles every part for the very shapes of these inputs, by running them.
  void prepare_for(const NamedTensors& inputs);

  /// The tensors are taken as `admitted` takes them.
  Outputs run(NamedTensors inputs, std::vector<Timing>* timings = nullptr);

  /// Makes the random numbers of the runs from now on repeatable.
  void seed(uint64_t seed) { seeds_->restart(seed); }

  /// As the model declares them, or if exactly one variant was prepared, as that has them.
  Declarations inputs() const;
  Declarations outputs() const;
  const Declarations& declared_inputs() const { return interface_.inputs; }
  const Declarations& declared_outputs() const { return interface_.outputs; }

  const CompileOptions& options() const { return options_; }
  int threads() const { return executor_->threads(); }

  /// Every variant and part that is held now, the oldest first.
  std::vector<Compiled> compiled() const;
  Artifacts artifacts() const;

  /// As `shipped` makes them. Throws InputError if no run could get through what has been compiled.
  void save(const std::filesystem::path& path) const;

 private:
  friend class State;

  struct Entry {
    Compiled compiled;
    std::shared_ptr<const Module> module;
    bool is_kept = false;
    uint64_t last_run = 0;
    int64_t depth = 0;  ///< the number of parts before it
    std::shared_ptr<const Opening> opening = {};
    std::string pinned_by = {};
  };
  /// How far a run has got.
  struct Progress {
    RunPath path;
    NamedTensors known = {};
    std::shared_ptr<const Opening> opening = {};  ///< of the part before, if that is open
    Shape lengths = {};                           ///< for the part at hand
    bool has_compiled = false;
    std::string pinned_by = {};  ///< the node that made it compile another variant
    Module::Placer place = nullptr;
  };
  using Lock = std::unique_lock<std::mutex>;

  explicit Session(CompileOptions options);
  /// One that runs the same model in a State. It shares the threads and the weights.
  Session(const Session& plain, Interface interface);
  std::shared_ptr<Session> carrying(const std::map<std::string, std::string>& pairs,
                                    const std::set<std::string>& last);
  Outputs run_placed(NamedTensors inputs, std::vector<Timing>* timings,
                     const Module::Placer& place);
  bool can_stay_open() const;
  Outputs run_along(Progress& progress, std::vector<Timing>* timings);
  /// These four let go of the lock for whatever takes long.
  void wait_for_compile(Lock& lock);
  Entry& entry_for(Progress& progress, Lock& lock);
  Entry& compile_entry(const std::function<Entry()>& compile, Lock& lock);
  void forget_least_recent(uint64_t run, Lock& lock);
  [[noreturn]] void refuse(const Progress& progress) const;
  Entry next_entry(const Progress& progress);
  Entry next_entry(const Model& model, const Progress& progress);
  Entry entry_of(const Imported& imported, const Progress& progress);
  void count_run(const Progress& progress);
  const Module* only_variant() const;

  CompileOptions options_;
  std::optional<Model> model_;
  Interface interface_;
  std::shared_ptr<Executor> executor_;
  std::shared_ptr<WeightPool> weights_;
  std::optional<Model> model_read_again_;  ///< once `model_` has given up its weights
  std::shared_ptr<Seeds> seeds_ = std::make_shared<Seeds>();
  std::atomic<bool> has_given_up_opening_ = false;
  mutable std::mutex mutex_;  ///< for all that follows
  bool is_compiling_ = false;
  std::condition_variable compile_ended_;
  std::list<Entry> entries_;
  std::map<std::pair<std::map<std::string, std::string>, std::set<std::string>>,
           std::shared_ptr<Session>>
      carriers_;
  uint64_t runs_ = 0;
  uint32_t recent_compiles_ = 0;  ///< a bit for each of the last runs
  bool has_warned_ = false;
};

}  // namespace veritune
