#pragma once

#include "graph/graph.h"

namespace veritune::reference {

/// Gathers both operands into matrices, and multiplies those.
Tensor contract(const Contraction& product, const Tensor& left, const Tensor& right,
                const Shape& shape);

}  // namespace veritune::reference
