// Holds a result against an oracle's tolerances, and tries each cause on what departs from them.
#pragma once

#include "diagnose/findings/judgement.h"
#include "diagnose/oracle/oracle.h"

namespace veritune::diagnose {

/// What the oracle's inputs are to the result.
enum class Standpoint : uint8_t {
  inputs,          ///< the model's, which the runtime was meant to get
  trusted_inputs,  ///< the same, and it did get them
  probe,           ///< the same, and only a near-tie or an undefined result excuses it
  own_operands,    ///< those and the result's own intermediate tensors
};

/// The readings are the judgement's `outputs`, whatever the oracle's outputs are to the model.
Judgement judge_outputs(Oracle& oracle, const NamedTensors& result, Standpoint standpoint);

}  // namespace veritune::diagnose
