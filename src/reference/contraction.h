#pragma once

#include "graph/graph.h"

namespace veritune::reference {

/// Gathers both operands into matrices, and multiplies those with Eigen, which adds in blocks.
/// With `term_by_term`, long sums have no blocks.
Tensor contract(const Contraction& product, const Tensor& left, const Tensor& right,
                const Shape& shape, bool term_by_term);

}  // namespace veritune::reference
