// The primitives that work along one axis, on each line of elements by itself.
#pragma once

#include <span>

#include "graph/graph.h"
#include "reference/sums.h"

namespace veritune::reference {

Tensor gather_along(size_t axis, const Tensor& source, const Tensor& indices, const Shape& shape);
Tensor scatter_along(const Scatter& scatter, std::span<const Tensor> operands);
Tensor prefix_along(const Prefix& prefix, const Tensor& source, Sums sums);
Tensor sort_along(size_t axis, const Tensor& keys);

}  // namespace veritune::reference
