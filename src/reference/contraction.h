#pragma once

#include "graph/graph.h"
#include "reference/sums.h"

namespace veritune::reference {

/// Gathers both operands into matrices, and multiplies those.
Tensor contract(const Contraction& product, const Tensor& left, const Tensor& right,
                const Shape& shape, Sums sums = Sums::sequential);

}  // namespace veritune::reference
