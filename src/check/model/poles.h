// A divisor that has cancelled down to its own noise may be exactly zero in right code, which gives
// an infinity that a few noisy runs are unlikely to meet. The same holds for the operand of a
// logarithm, a root or a power: each has a pole, or an edge of its domain, that noise can reach.
#pragma once

#include <atomic>
#include <map>
#include <utility>
#include <vector>

#include "check/model/limited_runs.h"

namespace veritune {

class Poles {
 public:
  /// Notes what those operands are in a wide run, if the model has any.
  Poles(const Graph& model, const LimitedRuns& runner);

  /// Adds to a disturbance, for one run: an operand that would reach its pole with `reach` times
  /// the error that it has in that run is put there.
  reference::Interception attracting(reference::Interception disturb, double reach);

  /// Whether any run has put an operand there.
  bool was_reached() const { return was_reached_; }

 private:
  using Site = std::pair<const Graph*, ValueId>;

  std::map<Site, std::vector<Tensor>> wide_operands_;  ///< for each time that the node is evaluated
  std::atomic<bool> was_reached_ = false;
};

}  // namespace veritune
