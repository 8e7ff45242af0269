// Spends a budget across a model's kernels.
#include "tune/tune.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <map>
#include <set>

#include "compile/limits.h"
#include "compile/miscompiles.h"
#include "support/cancellation.h"
#include "support/clock.h"
#include "support/log.h"
#include "support/os/parallel.h"
#include "support/os/this_process.h"
#include "tensor/storage.h"
#include "tune/region_tuner.h"
#include "tune/trial_pipeline.h"

namespace veritune {
namespace {

/// Alternatives are raced again each time this share of the budget has gone.
constexpr double settling_interval = 0.25;

/// The other alternatives are checked, the most promising first, until all checks
/// have taken the first share of the budget and theirs the second.
constexpr double checking_share = 0.1;
constexpr double least_alternatives_share = 0.02;

/// Kept back from the budget, for the last races and the final compile.
constexpr double closing_seconds_per_kernel = 0.015;
constexpr double closing_seconds_per_driver_build = 0.1;

TuneOptions validated(TuneOptions options) {
  if (options.budget && (*options.budget <= 0 || !std::isfinite(*options.budget))) {
    throw InputError("the budget is {} seconds, but must be positive", *options.budget);
  }
  if (options.trials && *options.trials < 0) {
    throw InputError("the number of trials is {}, but must not be negative", *options.trials);
  }
  if (!options.budget && !options.trials) options.budget = default_budget;
  return options;
}

CompileOptions for_tuning(CompileOptions options, const TuneOptions& tuning) {
  if (options.platform) {
    throw InputError("tuning measures on a device, which says itself what code it needs");
  }
  options.runs_at_once = true;  // to benchmark the models
  if (tuning.budget) options.shrink_seconds = std::min(options.shrink_seconds, *tuning.budget / 10);
  return options;
}

int64_t weight_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Graph* part : graphs_in(graph)) {
    for (const Node& node : part->nodes()) {
      bytes += node.is<Constant>() ? int64_t{node.type.byte_count()} : 0;
    }
  }
  return bytes;
}

class Tuner {
 public:
  Tuner(std::span<const Graph> variants, const TuneOptions& tuning, const CompileOptions& options)
      : variants_(variants),
        model_(variants.front()),
        tuning_(validated(tuning)),
        roofs_(tuning.measures_roofs ? measure_roofs(for_tuning(options, tuning_)) : Roofs()),
        context_(for_tuning(options, tuning_)),
        reporter_(context_, [this] { return report(); }),
        random_(tuning.seed.value_or(std::random_device()())) {}

  Tuned run() {
    try {
      const std::optional<Compiled> compiled = search_and_compile();
      stop_if_cancelled();
      return outcome(compiled);
    } catch (const Cancelled&) {
      return outcome(std::nullopt);
    }
  }

 private:
  std::optional<Compiled> search_and_compile() {
    for (const Graph& variant : variants_) require_within_limits(variant, context_);
    const Graph graph = optimize(model_, context_.options());
    regions_ = regions_for(graph, context_);
    for (const Graph& other : variants_.subspan(1)) {
      std::ranges::move(regions_for(optimize(other, context_.options()), context_),
                        std::back_inserter(regions_));
    }
    for (Region& region : regions_) region = at_typical_lengths(std::move(region));
    cold_weights_ = weight_bytes(graph) > context_.machine().l3 / 2;
    make_tuners();
    if (!start_leaders()) return std::nullopt;
    context_.answer(model_);  // now, so that its time comes out of the budget
    const Stopwatch compiling;
    compile_untuned();
    const double compile_seconds = compiling.seconds();
    update_latency();
    progress_.initial_latency = progress_.latency;
    if (!start_alternatives()) return std::nullopt;
    settle();
    if (progress_.initial_latency == 0) progress_.initial_latency = progress_.latency;

    const double per_kernel =
        closing_seconds_per_kernel +
        (context_.machine().accelerator ? closing_seconds_per_driver_build : 0);
    reserve_ = per_kernel * static_cast<double>(started_.size()) + 2.5 * compile_seconds +
               (untuned_ ? 2 * benchmark_seconds() : 0);
    search();
    if (stopped_) return std::nullopt;
    if (progress_.trials == 0 && progress_.fraction >= 1 && tuning_.trials != 0) {
      warn(
          fmt::format("checking took {:.1f} s, which left no time for a trial", progress_.seconds));
    }
    settle();
    return compile_confirmed();
  }

  /// Its warnings are left to the last compile.
  void compile_untuned() {
    if (context_.machine().accelerator) return;
    const WarningScope quiet([](const std::string&) {});
    untuned_ = compile(model_, context_, reporter_).artifact;
  }

  double benchmark_seconds() const {
    const double wanted = tuning_.budget ? std::min(*tuning_.budget / 60, 3.0) : 0.1;
    return std::max(wanted, 20 * progress_.latency);
  }

  /// A kernel that a winner uses too keeps its schedule. False if there is no loser.
  bool take_back(const std::function<bool(const RegionTuner&)>& loses) {
    std::vector<RegionTuner*> losers;
    std::vector<RegionTuner*> others;
    for (RegionTuner& region : region_tuners_) (loses(region) ? losers : others).push_back(&region);
    std::ranges::for_each(losers, &RegionTuner::revert);
    for (KernelTuner& tuner : kernel_tuners_) {
      const auto uses = [&](const RegionTuner* region) { return region->calls_of(tuner) > 0; };
      if (std::ranges::any_of(losers, uses) && std::ranges::none_of(others, uses)) tuner.revert();
    }
    return !losers.empty();
  }

  /// Takes back the changes that lose in the whole model; or all, if what is left is no faster.
  Compiled compile_confirmed() {
    Compiled compiled = compile(model_, context_, reporter_);
    Executor executor(context_.options());
    for (const bool is_last : {false, true}) {
      if (!untuned_ || std::ranges::none_of(region_tuners_, &RegionTuner::has_changed)) break;
      const std::optional<ModelBenchmark> times =
          benchmark_models(untuned_, compiled.artifact, executor, benchmark_seconds());
      if (!times) break;
      const auto loses = [&](const RegionTuner& region) {
        // Those of other variants take no time here, and so cannot be judged.
        const double before = region.seconds_before(times->before);
        return region.has_changed() && before > 0 &&
               (is_last ? times->ratio > 1 : region.seconds_now(times->after) > before);
      };
      if (!take_back(loses) && times->ratio <= 1) break;
      update_latency();
      const WarningScope said_before([](const std::string&) {});
      compiled = compile(model_, context_, reporter_);
      // Without its losers, a model that was faster is faster still.
      if (times->ratio <= 1) break;
    }
    return compiled;
  }

  Tuned outcome(const std::optional<Compiled>& compiled) {
    count_rejections();
    progress_.seconds = stopwatch_.seconds();
    Tuned tuned{progress_, compiled, reporter_.folders(), history_, {}, context_.rejections()};
    tuned.check_seconds = check_seconds();
    tuned.roofs = roofs_;
    if (!history_.empty()) tuned.history.emplace_back(progress_.seconds, progress_.latency);
    for (const KernelTuner& tuner : kernel_tuners_) {
      int64_t calls = 0;
      for (const RegionTuner& region : region_tuners_) calls += region.calls_of(tuner);
      if (calls == 0 || tuner.seconds() == 0) continue;
      const Kernel& kernel = tuner.kernel();
      int64_t bytes = kernel.graph[kernel.result()].type.byte_count();
      for (const auto& [name, type] : input_signature(kernel.graph)) bytes += type.byte_count();
      tuned.kernels.push_back({describe(kernel), tuner.schedule_text(), calls, tuner.seconds(),
                               operation_count(kernel), bytes, roofs_.peaks.of(kernel)});
    }
    return tuned;
  }

  void make_tuners() {
    const DistinctRegions distinct = merge_duplicates(regions_);
    chances_.resize(distinct.examples.size());
    parallel_for(chances_.size(), [&](size_t kind) {
      chances_[kind] = chances_of(context_, regions_[distinct.examples[kind]]);
    });
    std::map<std::string, KernelTuner*> known;
    for (size_t kind = 0; kind < distinct.examples.size(); ++kind) {
      const Region& region = regions_[distinct.examples[kind]];
      std::vector<RegionTuner::Kernels> alternatives;
      for (const Alternative& calls : region.alternatives) {
        RegionTuner::Kernels& kernels = alternatives.emplace_back();
        if (chances_[kind][alternatives.size() - 1] == 0) continue;
        for (const Call& call : calls) {
          if (call.is_fallback) continue;
          KernelTuner*& tuner = known[digest_of(call.kernel)];
          if (tuner == nullptr) {
            tuner = &kernel_tuners_.emplace_back(context_, rejections_, cost_model_, call.kernel,
                                                 cold_weights_);
          }
          kernels.push_back(tuner);
        }
      }
      region_tuners_.emplace_back(context_, region, std::move(alternatives),
                                  std::ranges::count(distinct.kinds, kind));
    }
  }

  double check_seconds() const { return context_.check_seconds() - overlapped_checks_; }

  /// Finds and times a first incumbent for those that have not had their turn.
  void start_tuners(RegionTuner::Kernels tuners) {
    std::erase_if(tuners, [&](const KernelTuner* tuner) { return !started_.insert(tuner).second; });
    progress_.tasks = std::ssize(started_);
    const Recycling recycling;
    // In groups, so that the caller hears from us and can stop.
    const size_t group = 4 * batch_size();
    for (size_t first = 0; first < tuners.size() && report(); first += group) {
      const size_t count = std::min(group, tuners.size() - first);
      const double checked = context_.check_seconds();
      parallel_for(count, [&](size_t i) { tuners[first + i]->prepare(); });
      const auto threads = static_cast<double>(std::min<size_t>(count, available_processors()));
      overlapped_checks_ += (context_.check_seconds() - checked) * (1 - 1 / threads);
      for (size_t i = 0; i < count; ++i) progress_.earlier_trials += tuners[first + i]->start();
      reporter_.catch_up();
      for (size_t i = 0; i < count; ++i) reporter_.make_up_for(tuners[first + i]->kernel());
    }
  }

  bool start_leaders() {
    RegionTuner::Kernels leaders;
    for (const RegionTuner& region : region_tuners_) {
      std::ranges::copy(region.leader(), std::back_inserter(leaders));
    }
    start_tuners(leaders);
    for (const RegionTuner& region : region_tuners_) {
      for (const RegionTuner::Kernels& kernels : region.alternatives()) {
        if (!region.has_runner()) start_tuners(kernels);
      }
    }
    if (!stopped_ && context_.machine().accelerator &&
        std::ranges::any_of(region_tuners_,
                            [](const RegionTuner& region) { return !region.has_runner(); })) {
      warn("kernels that fall back to the CPU are neither tuned nor counted in the kernel time");
    }
    return !stopped_;
  }

  bool start_alternatives() {
    std::multimap<double, const RegionTuner::Kernels*, std::greater<>> waiting;
    for (size_t kind = 0; kind < region_tuners_.size(); ++kind) {
      const RegionTuner& region = region_tuners_[kind];
      for (size_t i = 0; i < region.alternatives().size(); ++i) {
        waiting.emplace(chances_[kind][i] * region.seconds(), &region.alternatives()[i]);
      }
    }
    const double budget = tuning_.budget.value_or(std::numeric_limits<double>::infinity());
    const double limit =
        std::max(checking_share * budget, check_seconds() + least_alternatives_share * budget);
    for (auto next = waiting.begin(); next != waiting.end() && check_seconds() < limit;) {
      RegionTuner::Kernels tuners;
      for (; next != waiting.end() && tuners.size() < batch_size(); ++next) {
        std::ranges::copy_if(*next->second, std::back_inserter(tuners),
                             [&](const KernelTuner* tuner) { return !started_.contains(tuner); });
      }
      start_tuners(tuners);
    }
    return !stopped_;
  }

  void settle() {
    for (RegionTuner& region : region_tuners_) region.settle(cold_weights_);
    update_latency();
  }

  void update_latency() {
    progress_.latency = 0;
    for (const RegionTuner& region : region_tuners_) progress_.latency += region.seconds();
    if (history_.empty() || history_.back().second != progress_.latency) {
      history_.emplace_back(stopwatch_.seconds(), progress_.latency);
    }
  }

  /// Over time, each kernel gets trials in proportion to its share of the model's time.
  KernelTuner* most_promising() {
    KernelTuner* best = nullptr;
    double highest = 0;
    for (KernelTuner& tuner : kernel_tuners_) {
      double stake = 0;
      for (const RegionTuner& region : region_tuners_) stake += region.stake_of(tuner);
      const double promise = stake * tuner.seconds() / static_cast<double>(3 + tuner.effort());
      if (!tuner.is_exhausted() && promise > highest) {
        highest = promise;
        best = &tuner;
      }
    }
    return best;
  }

  std::optional<TrialPipeline::Job> propose(size_t pending) {
    if (tuning_.trials && progress_.trials + static_cast<int64_t>(pending) >= *tuning_.trials) {
      return std::nullopt;
    }
    while (KernelTuner* tuner = most_promising()) {
      if (std::optional<Trial> trial = tuner->propose(random_)) {
        return TrialPipeline::Job{tuner, std::move(*trial)};
      }
    }
    return std::nullopt;
  }

  bool count_trial() {
    ++progress_.trials;
    reporter_.catch_up();
    update_latency();
    return report() && progress_.fraction < 1;
  }

  void search() {
    TrialPipeline pipeline(
        context_, [this](size_t pending) { return propose(pending); },
        [this] { return count_trial(); });
    try {
      spend_budget(pipeline);
    } catch (...) {
      pipeline.salvage();  // what has been measured is not lost with the device, or to Ctrl-C
      throw;
    }
  }

  void spend_budget(TrialPipeline& pipeline) {
    for (double next_settling = settling_interval;
         report() && progress_.fraction < 1 && pipeline.advance();) {
      if (progress_.fraction < next_settling || progress_.fraction > 1 - settling_interval / 2) {
        continue;
      }
      next_settling += settling_interval;
      settle();
    }
    pipeline.finish();
  }

  void count_rejections() {
    for (const Rejection& rejection : context_.rejections(counted_)) {
      ++progress_.rejected[rejection.verdict.outcome];
      ++counted_;
    }
  }

  /// False once the caller has asked to stop.
  bool report() {
    count_rejections();
    progress_.seconds = stopwatch_.seconds();
    double fraction = tuning_.budget ? (progress_.seconds + reserve_) / *tuning_.budget : 0;
    if (const auto limit = tuning_.trials) {
      fraction = std::max(
          fraction,
          *limit == 0 ? 1 : static_cast<double>(progress_.trials) / static_cast<double>(*limit));
    }
    progress_.fraction = std::min(fraction, 1.0);
    stopped_ = stopped_ || (tuning_.on_progress && !tuning_.on_progress(progress_));
    return !stopped_;
  }

  Stopwatch stopwatch_;
  std::span<const Graph> variants_;
  const Graph& model_;
  TuneOptions tuning_;
  Roofs roofs_;  ///< measured first: after an interruption, the device may be out of reach
  CompileContext context_;
  MiscompileReporter reporter_;
  RejectionHistory rejections_;
  LearnedCostModel cost_model_;
  std::shared_ptr<const Artifact> untuned_;
  std::mt19937_64 random_;
  std::vector<Region> regions_;
  std::deque<KernelTuner> kernel_tuners_;
  std::set<const KernelTuner*> started_;
  std::vector<RegionTuner> region_tuners_;
  std::vector<std::vector<double>> chances_;  ///< of each region's alternatives
  TuneProgress progress_;
  std::vector<std::pair<double, double>> history_;
  size_t counted_ = 0;
  double reserve_ = 0;
  double overlapped_checks_ = 0;  ///< what threads that work at once have counted twice
  bool cold_weights_ = false;
  bool stopped_ = false;
};

}  // namespace

Tuned tune(const Graph& model, const TuneOptions& tuning, const CompileOptions& options) {
  return Tuner({&model, 1}, tuning, options).run();
}

Tuned tune(const std::vector<Graph>& variants, const TuneOptions& tuning,
           const CompileOptions& options) {
  return Tuner(variants, tuning, options).run();
}

}  // namespace veritune
