#pragma once

#include "diagnose/runner/runner.h"
#include "diagnose/runner/submodel.h"

namespace veritune::diagnose {

/// What became of one excerpt.
struct Sighting {
  Judgement judgement;
  NamedTensors actual = {};
  NamedTensors expected = {};
};

/// Runs a model and judges the result. Its last argument says whether the inputs are in doubt.
using Observer = std::function<Sighting(const Model&, const NamedTensors& inputs, bool)>;

Observer observer_of(const Runner& runner);

/// Follows one fault through ever smaller excerpts, and does not let another take its place.
class Pursuit {
 public:
  /// `whole` has been seen to show the fault.
  Pursuit(Excerpt whole, Sighting first, Observer observe, int64_t most_calls);

  /// Makes it the best if it shows the same fault. One that is no valid model costs no call.
  bool attempt(const Excerpt& candidate);
  /// The fault has been traced to its tensor, and from now on has to look there as it does now.
  void anchor();

  const Excerpt& best() const { return best_; }
  const Sighting& sighting() const { return sighting_; }
  int64_t calls() const { return calls_; }
  bool is_spent() const { return calls_ >= most_calls_; }
  /// Of every excerpt that was run before `anchor`.
  const std::vector<Reading>& readings() const { return readings_; }

  /// It may throw to stop the work.
  std::function<void()> before_call = [] {};

 private:
  bool is_same_fault(const Judgement& other) const;

  Excerpt best_;
  Sighting sighting_;
  Judgement original_;
  Observer observe_;
  int64_t most_calls_;
  int64_t calls_ = 0;
  std::optional<Reading> anchor_;
  std::set<std::string> tried_;
  std::vector<Reading> readings_;
};

}  // namespace veritune::diagnose
