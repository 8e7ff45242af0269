// Runs of the reference on one set of inputs. Rounding can keep a loop from ending, so each has a
// limit.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "reference/reference.h"

namespace veritune {

/// A loop with a condition is given up on after this many trips in all.
inline constexpr int64_t most_open_trips = 20'000;

class LimitedRuns {
 public:
  /// Inputs that the user gave may take as many trips as they do when the model is run.
  LimitedRuns(const Graph& model, const std::vector<Tensor>& inputs, bool are_given);

  /// Whether the model has a loop that only its condition ends in good time.
  bool may_not_end() const { return !open_bodies_.empty(); }

  /// Throws InputError if the model does not take the inputs.
  std::vector<Tensor> wide(const reference::Interception& observe) const;

  /// A disturbance may also push an index out of range, and such a run says nothing.
  std::optional<std::vector<Tensor>> disturbed(const reference::Interception& disturb) const;

 private:
  bool ends_trip(const reference::Evaluated& it) const;
  std::vector<Tensor> run(reference::Mode mode, const reference::Interception& intercept) const;

  const Graph& model_;
  const std::vector<Tensor>& inputs_;
  std::vector<const Graph*> open_bodies_;
  std::optional<std::vector<Tensor>> typed_;
  int64_t most_trips_ = most_open_trips;
};

}  // namespace veritune
