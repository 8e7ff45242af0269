// Reductions that several families share. The reduced axes stay, with extent 1.
#pragma once

#include <vector>

#include "graph/builder.h"

namespace veritune::onnx {

using Axes = std::vector<size_t>;

/// `first` to rank - 1.
inline Axes axes_from(size_t first, size_t rank) {
  Axes axes;
  for (size_t axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

inline Value mean(Value x, const Axes& axes) {
  double count = 1;
  for (const size_t axis : axes) count *= static_cast<double>(x.shape()[axis]);
  return reduce(Function::add, x, axes) / count;
}

inline Value softmax(Value x, const Axes& axes) {
  const Value powers = exp(x - reduce(Function::max, x, axes));
  return powers / reduce(Function::add, powers, axes);
}

inline Value log_softmax(Value x, const Axes& axes) {
  const Value shifted = x - reduce(Function::max, x, axes);
  return shifted - log(reduce(Function::add, exp(shifted), axes));
}

}  // namespace veritune::onnx
