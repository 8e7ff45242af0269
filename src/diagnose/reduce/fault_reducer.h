#pragma once

#include <set>

#include "diagnose/runner/runner.h"
#include "diagnose/runner/submodel.h"

namespace veritune::diagnose {

/// What became of one submodel.
struct RunOutcome {
  Judgement judgement;
  NamedTensors actual = {};
  NamedTensors expected = {};
};

/// Runs a model and judges the result. Its last argument says whether the inputs are in doubt.
using Observer = std::function<RunOutcome(const Model&, const NamedTensors& inputs, bool)>;

Observer observer_of(const Runner& runner);

/// Follows one fault through ever smaller submodels, and does not let another take its place.
class FaultReducer {
 public:
  /// `whole` has been seen to show the fault.
  FaultReducer(Submodel whole, RunOutcome first, Observer observe, int64_t most_calls);

  /// Makes it the best if it shows the same fault. One that is no valid model costs no call.
  bool attempt(const Submodel& candidate);
  /// The fault has been traced to its tensor, and from now on has to look there as it does now.
  void anchor();

  const Submodel& best() const { return best_; }
  const RunOutcome& outcome() const { return outcome_; }
  int64_t calls() const { return calls_; }
  bool is_spent() const { return calls_ >= most_calls_; }
  /// Of every submodel that was run before `anchor`.
  const std::vector<Reading>& readings() const { return readings_; }

  /// It may throw to stop the work.
  std::function<void()> before_call = [] {};

 private:
  bool is_same_fault(const Judgement& other) const;

  Submodel best_;
  RunOutcome outcome_;
  Judgement original_;
  Observer observe_;
  int64_t most_calls_;
  int64_t calls_ = 0;
  std::optional<Reading> anchor_;
  std::set<std::string> tried_;
  std::vector<Reading> readings_;
};

}  // namespace veritune::diagnose
