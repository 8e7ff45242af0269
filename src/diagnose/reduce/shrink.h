// The three ways to make a pursuit's excerpt smaller, in the order in which they pay.
#pragma once

#include "diagnose/reduce/fault_reducer.h"

namespace veritune::diagnose {

/// Finds the first node after which the fault shows, and then the fewest before it that it takes.
/// No tensor is ever exposed but the last, since that would undo a runtime's fusions.
void shrink_nodes(Pursuit& pursuit);

/// Cuts down each extent, in all the tensors and attributes that must agree on it.
void shrink_shapes(Pursuit& pursuit);

/// Replaces the elements by ones, or else by round numbers.
void shrink_values(Pursuit& pursuit);

}  // namespace veritune::diagnose
