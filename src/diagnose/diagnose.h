// Says who is wrong, where and why. docs/diagnose.md has the method.
#pragma once

#include "diagnose/runner/runner.h"

namespace veritune::diagnose {

/// A result, or a way to get one.
struct Suspect {
  std::string label;
  std::variant<NamedTensors, Runner> source;
};

struct Diagnosis {
  std::vector<std::pair<std::string, Judgement>> results;  ///< by label, in the order given

  bool is_all_correct() const;
};

/// Judges each result against the float64 reference, in units of the model's own rounding noise.
/// If a runner is wrong or crashes, the model is cut until the node is found. The inputs are taken
/// as `admitted` takes them.
Diagnosis diagnose(const Model& model, const NamedTensors& inputs,
                   const std::vector<Suspect>& suspects);

}  // namespace veritune::diagnose
