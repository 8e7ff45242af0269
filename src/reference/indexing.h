#pragma once

#include "graph/graph.h"
#include "reference/sums.h"

namespace veritune::reference {

/// The elements as any type of their size.
template <class Bits>
Bits* bits_of(const Tensor& tensor) {
  return reinterpret_cast<Bits*>(tensor.bytes().data());
}

/// result[i] = source[access(i)], or `fill` where that is outside the source.
Tensor gather(const Tensor& source, const Access& access, const Shape& shape, double fill = 0);

/// The source is a scalar, or has the rank of `shape`.
Tensor broadcast(const Tensor& source, const Shape& shape);

Tensor reduce(const Reduce& reduction, const Tensor& source, const Shape& shape,
              Sums sums = Sums::sequential);

}  // namespace veritune::reference
