#pragma once

#include <functional>

#include "diagnose/oracle/roles.h"
#include "diagnose/oracle/tolerance.h"

namespace veritune::diagnose {

/// A graph's inputs or outputs, in order.
using Run = std::vector<Tensor>;

/// A run of the reference with a suspected cause in it. It gives nothing if the model then refuses
/// its inputs, or a loop does not end.
struct Experiment {
  std::string name;
  std::function<std::optional<Run>()> run;
};

/// What a graph's outputs should be on one set of inputs, and what else they could be.
class Oracle {
 public:
  /// Throws InputError if the model refuses the inputs.
  Oracle(Graph model, Run inputs);

  /// Tightens the tolerances of a model in 16 bits to what a run that computes in float32 keeps.
  void derive_bounds();

  const Graph& model() const { return model_; }
  const Run& inputs() const { return inputs_; }
  const Widened& widened() const { return widened_; }
  const Tolerance& tolerance(size_t output) const { return tolerances_[output]; }
  /// Whether dozens of runs take no time to speak of.
  bool is_cheap() const { return is_cheap_; }

  /// Of the widened graph or a rewriting of it, on inputs of the model's own dtypes.
  std::optional<Run> attempt(const Graph& graph, const Run& inputs, reference::Mode mode,
                             const reference::Interception& intercept) const;
  /// In the model's own dtypes, which is the quickest.
  std::optional<Run> answer_to(const Run& inputs) const;
  /// Runs them at once, and each name only once for all the results that are judged.
  std::vector<std::optional<Run>> results_of(std::span<const Experiment> experiments);

  /// A run that is exact but for the near-ties that rounding noise has flipped.
  struct Flip {
    Run outputs;
    std::vector<ValueId> flipped;  ///< but for those inside loops
  };
  /// Nothing if this seed flips none.
  std::optional<Flip> flip(size_t seed) const;

 private:
  /// The results of each decision, trip by trip.
  using Decisions = std::map<std::pair<const Graph*, ValueId>, std::vector<Tensor>>;
  using Rounding = std::function<Tensor(const reference::Evaluated&, const Role&)>;

  std::optional<Run> recording(reference::Mode mode, const Rounding& round, Decisions& taken) const;
  std::optional<Run> replaying(reference::Mode mode, const Rounding& round, const Decisions& taken,
                               bool forces_all) const;
  std::optional<Run> noisy_run(size_t seed) const;
  Run exact_run();
  std::vector<Samples> sample();

  Graph model_;
  Run inputs_;
  Widened widened_;
  bool is_cheap_;
  int64_t most_steps_;
  Decisions decisions_;
  std::vector<Tolerance> tolerances_;
  std::map<std::string, std::optional<Run>> results_;
};

}  // namespace veritune::diagnose
