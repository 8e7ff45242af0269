// The runtimes under suspicion, as something that can be given a model.
#pragma once

#include <functional>
#include <variant>

#include "compile/context/options.h"
#include "diagnose/findings/judgement.h"
#include "import/import.h"

namespace veritune::diagnose {

/// A run that gave no result.
struct Failure {
  Verdict verdict;  ///< a crash or a time-out
  std::string detail;
  std::string last_words = {};  ///< what it printed last
};

using Outcome = std::variant<NamedTensors, Failure>;

struct Runner {
  std::function<Outcome(const Model&, const NamedTensors& inputs)> run;
  std::string description = {};
  bool takes_any_model = true;             ///< else it has its own copy, which cannot be cut
  std::optional<CompileOptions> own = {};  ///< if it is Veritune, on this machine

  /// As `run`, but the model's ports may have a Coding.
  Outcome operator()(const Model& model, const NamedTensors& inputs) const;
};

struct RunnerOptions {
  CompileOptions compile = {};  ///< for Veritune's own targets
  double time_limit = 300;      ///< for a command, in seconds
};

/// From a target's name, "onnxruntime", "openvino" or "tvm"; or from a command, which is split into
/// words as a shell would, but is given to none. In each word, {model}, {inputs} and {outputs}
/// become paths.
Runner runner_for(const std::string& text, const RunnerOptions& options);

/// Calls `use` with the model's own file, or else a temporary one.
Outcome with_model_file(const Model& model,
                        const std::function<Outcome(const std::filesystem::path&)>& use);

/// Gives arrays that were saved with no names, as arr_0 and so on, those of the outputs.
NamedTensors named_as_outputs(NamedTensors result, const Signature& outputs);

/// How a runner fails on a model of one Relu, if it does. Its failures then say nothing of a model.
std::optional<Failure> failure_on_any_model(const Runner& runner);

/// The verdict on a run that gave no result.
Judgement judgement_of(const Failure& failure);

}  // namespace veritune::diagnose
