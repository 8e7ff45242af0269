#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "compile/compile.h"
#include "compile/context/context.h"
#include "compile/context/devices.h"

namespace veritune {

struct TuneProgress {
  double seconds = 0;
  double fraction = 0;         ///< of the budget
  int64_t tasks = 0;           ///< the kernels being tuned, under the name that --json gives them
  int64_t earlier_trials = 0;  ///< found in the records
  int64_t trials = 0;
  std::map<std::string, int64_t> rejected;  ///< by reason; first schedules count too

  /// The sum of the kernels' times when this run began, and now; 0 until they are measured.
  double initial_latency = 0;
  double latency = 0;
};

inline constexpr double default_budget = 60;

struct TuneOptions {
  /// Tuning ends at whichever limit comes first; with neither, after `default_budget` seconds. The
  /// seconds cover the whole call, but the check of each kernel and of the model is never cut
  /// short.
  std::optional<double> budget;
  std::optional<int64_t> trials;

  std::optional<uint64_t> seed;

  /// Called often, on the caller's thread. Returning false ends the run, as does an exception;
  /// every finished trial is in the records by then.
  std::function<bool(const TuneProgress&)> on_progress;

  bool measures_roofs = false;  ///< for a report, within the budget
};

/// One kind of kernel in the tuned model.
struct KernelSpeed {
  std::string description;
  std::string schedule;
  int64_t calls = 0;
  double seconds = 0;  ///< this and the rest are of one call
  double operations = 0;
  int64_t bytes = 0;  ///< of its arguments and its result
  double peak = 0;    ///< the one for its factors, if roofs were measured
};

struct Tuned {
  TuneProgress progress;
  std::optional<Compiled> compiled;  ///< absent if `on_progress` or a cancellation ended the run
  std::vector<std::filesystem::path> reproducers = {};
  /// The seconds since the start, and the latency, at each of its changes and at the end.
  std::vector<std::pair<double, double>> history = {};
  std::vector<KernelSpeed> kernels = {};
  std::vector<Rejection> rejections = {};
  double check_seconds = 0;  ///< the part of `progress.seconds` that checking took
  Roofs roofs = {};          ///< if the options ask for them
};

/// Searches for faster schedules, records them, and compiles the model with the best.
Tuned tune(const Graph& model, const TuneOptions& tuning = {}, const CompileOptions& options = {});

/// The variants of a model share one budget. Only the first is compiled.
Tuned tune(const std::vector<Graph>& variants, const TuneOptions& tuning,
           const CompileOptions& options);

}  // namespace veritune
