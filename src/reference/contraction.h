#pragma once

#include "graph/graph.h"

namespace veritune::reference {

/// Whether the caller uses only results in which nothing rounds.
enum class Sums : uint8_t { any, exact };

/// Gathers both operands into matrices, and multiplies those.
Tensor contract(const Contraction& product, const Tensor& left, const Tensor& right,
                const Shape& shape, Sums sums = Sums::any);

}  // namespace veritune::reference
