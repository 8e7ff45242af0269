// Shrinks a model to the least that still shows a fault.
#pragma once

#include "diagnose/reduce/fault_reducer.h"

namespace veritune::diagnose {

struct ReduceOptions {
  /// Without one, the fault is the first result that ONNX leaves open and that reaches an output.
  std::optional<Runner> runner;
  int64_t most_calls = 200;
  /// Called before each run with how many there have been, and the best so far. It throws to stop.
  std::function<void(int64_t calls, const Submodel& best)> on_progress = [](auto&&...) {};
};

struct Size {
  int64_t nodes = 0;
  int64_t input_elements = 0;
  int64_t weight_elements = 0;
};

Size measure(const Submodel& submodel);

struct Reduction {
  Submodel submodel;
  RunOutcome outcome;  ///< of that submodel
  Size original;
  std::string runner;        ///< its description; empty for a hazard
  int64_t calls = 0;         ///< of the runner, the first included
  bool is_complete = false;  ///< else it ran out of calls, or was stopped
};

/// Shrinks nodes, then shapes, then values. `keep` gets the best at the end, also if that is an
/// exception. Throws InputError if there is no fault to follow.
Reduction reduce(const Model& model, const NamedTensors& inputs, const ReduceOptions& options,
                 const std::function<void(const Reduction&)>& keep);

}  // namespace veritune::diagnose
