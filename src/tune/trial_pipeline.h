// Takes trials from their proposal to their conclusion.
#pragma once

#include <functional>
#include <list>
#include <optional>

#include "support/os/parallel.h"
#include "tune/kernel_tuner.h"

namespace veritune {

class TrialPipeline {
 public:
  struct Job {
    KernelTuner* tuner;
    Trial trial;
  };
  /// Both are called on the caller's thread. The first gives nothing once no trial is left beyond
  /// the `pending` ones, and the second, which follows each conclusion, is false once it is time to
  /// stop.
  using Propose = std::function<std::optional<Job>(size_t pending)>;
  using GoOn = std::function<bool()>;

  TrialPipeline(const CompileContext& context, Propose propose, GoOn go_on);

  /// Concludes some trials. False if there were none.
  bool advance();
  /// Concludes those that are under way.
  void finish();
  /// The same when the run is failing: `go_on` is not called, and no error is passed on.
  void salvage();

 private:
  struct RunningJob {
    explicit RunningJob(Job started);

    Job job;
    Background work;
  };

  bool run_batch();
  void finish_one();

  Propose propose_;
  GoOn go_on_;
  size_t most_running_;  ///< 0 if compiling would disturb a measurement
  std::list<RunningJob> running_;
};

/// How many kernels are worth compiling at once.
size_t batch_size();

}  // namespace veritune
