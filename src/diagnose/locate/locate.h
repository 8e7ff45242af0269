#pragma once

#include "diagnose/runner/runner.h"

namespace veritune::diagnose {

/// Runs parts of the model on which a runner is wrong or crashes, and adds to its judgement the
/// nodes that it takes.
void locate(const Model& model, const NamedTensors& inputs, const Runner& runner,
            Judgement& judgement);

}  // namespace veritune::diagnose
