// The three ways to make a reducer's submodel smaller, in the order in which they pay.
#pragma once

#include "diagnose/reduce/fault_reducer.h"

namespace veritune::diagnose {

/// Finds the first node after which the fault shows, and then the fewest before it that it takes.
/// No tensor is ever exposed but the last, since that would undo a runtime's fusions.
void shrink_nodes(FaultReducer& reducer);

/// Cuts down each extent, in all the tensors and attributes that must agree on it.
void shrink_shapes(FaultReducer& reducer);

/// Replaces the elements by ones, or else by round numbers.
void shrink_values(FaultReducer& reducer);

}  // namespace veritune::diagnose
