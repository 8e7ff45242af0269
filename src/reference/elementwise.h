#pragma once

#include <span>

#include "graph/graph.h"

namespace veritune::reference {

/// Any function but the two casts. Each operand is a scalar, or broadcasts to `shape`. A `spare`
/// operand of floats, with the type of the result, is overwritten with it.
Tensor apply(ScalarOp op, std::span<const Tensor> operands, const Shape& shape,
             const Tensor* spare = nullptr);

Tensor cast(const Tensor& tensor, DType dtype);

}  // namespace veritune::reference
