// The noise of 16-bit floats is too large to show a sum that is kept in 16 bits, or a dropped term.
// A bound that is derived for each element shows both.
#pragma once

#include "diagnose/oracle/roles.h"

namespace veritune::diagnose {

/// How far each element of each output can be from `right`, in a run that computes in float32 and
/// rounds to 16 bits at most where the model does, and around a product. Nothing for a model that
/// has no such floats, or has a loop.
std::vector<std::vector<double>> narrow_bounds(const Widened& widened,
                                               std::span<const Tensor> inputs,
                                               std::span<const Tensor> right);

}  // namespace veritune::diagnose
