#pragma once

#include "diagnose/findings/judgement.h"
#include "diagnose/oracle/oracle.h"
#include "import/import.h"

namespace veritune::diagnose {

/// A model on one set of inputs, against which results are judged.
class Case {
 public:
  /// The inputs are in the graph's order. Throws InputError if the model refuses them.
  Case(Traced traced, Run inputs);
  /// The inputs have been `admitted`.
  static Case of(const Model& model, const NamedTensors& inputs);

  enum class Inputs : uint8_t { in_doubt, trusted };

  /// An output that is missing is wrong. Any other tensor of the model that the result holds is
  /// judged on the result's own operands, and what the model does not have is passed over.
  Judgement judge(const NamedTensors& result, Inputs inputs = Inputs::in_doubt);

  Oracle& oracle() { return oracle_; }
  const Graph& graph() const { return oracle_.model(); }
  const Run& inputs() const { return oracle_.inputs(); }
  bool has_tensor(const std::string& name) const { return places_.contains(name); }
  /// The right outputs, rounded to their dtypes.
  NamedTensors expected() const;

 private:
  Judgement judge_layers(const NamedTensors& result) const;
  void excuse_shapes(Judgement& judgement) const;

  std::vector<ValueId> needed_values_;
  Oracle oracle_;
  std::map<std::string, ValueId> places_;
};

}  // namespace veritune::diagnose
