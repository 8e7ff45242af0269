// Reductions that several families share. The reduced axes stay, with extent 1.
#pragma once

#include <limits>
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

/// Over no axes, it adds no node.
inline Value combine(ScalarOp combiner, Value x, const Axes& axes) {
  return axes.empty() ? x : reduce(combiner, x, axes);
}

inline Extent count_terms(Value x, const Axes& axes) {
  Extent count = 1;
  for (const size_t axis : axes) count *= x.shape()[axis];
  return count;
}

inline Value is_finite(Value x) {
  return less(abs(x), std::numeric_limits<double>::infinity());
}

inline Value mean(Value x, const Axes& axes) {
  return combine(ScalarOp::add, x, axes) / count_terms(x, axes);
}

/// The terms are scaled by the largest, so that their powers neither overflow nor vanish.
inline Value lp_norm(Value x, const Axes& axes, double p) {
  const Value sizes = abs(x);
  if (p == 1) return combine(ScalarOp::add, sizes, axes);
  const Value largest = combine(ScalarOp::max, sizes, axes);
  const Value unit = where(less(0, largest) & is_finite(largest), largest, 1);
  const Value terms = sizes / unit;
  if (p == 2) return sqrt(combine(ScalarOp::add, terms * terms, axes)) * unit;
  const Value sum = combine(ScalarOp::add, apply(ScalarOp::pow, terms, scalar(x, p)), axes);
  return apply(ScalarOp::pow, sum, scalar(x, 1 / p)) * unit;
}

inline Value softmax(Value x, const Axes& axes) {
  const Value powers = exp(x - reduce(ScalarOp::max, x, axes));
  // The sum lies between 1 and the count, so its reciprocal is safe, and spares slow divisions.
  return powers * (1 / reduce(ScalarOp::add, powers, axes));
}

inline Value log_softmax(Value x, const Axes& axes) {
  const Value shifted = x - reduce(ScalarOp::max, x, axes);
  // The largest term is 1, and would absorb the others if they were small.
  const Value is_largest = equal(shifted, 0);
  const Value ties = reduce(ScalarOp::add, cast(is_largest, x.dtype()), axes) - 1;
  const Value rest = reduce(ScalarOp::add, where(is_largest, 0, exp(shifted)), axes) + ties;
  return shifted - apply(ScalarOp::log1p, rest);
}

}  // namespace veritune::onnx
