// Activations that several families share.
#pragma once

#include <limits>

#include "graph/builder.h"

namespace veritune::onnx {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline Value sigmoid(Value x) {
  return 1 / (exp(-x) + 1);
}

inline Value hard_sigmoid(Value x, double alpha, double beta) {
  return min(max(x * alpha + beta, 0), 1);
}

inline Value leaky_relu(Value x, double alpha) {
  const Value positive = max(x, 0);
  return positive + min(x, 0) * alpha;
}

inline Value elu(Value x, double alpha) {
  const Value negative = apply(ScalarOp::expm1, x) * alpha;
  return where(less(x, 0), negative, x);
}

inline Value softplus(Value x) {
  const Value excess = apply(ScalarOp::log1p, exp(-abs(x)));
  return max(x, 0) + excess;
}

inline Value softsign(Value x) {
  return x / (abs(x) + 1);
}

}  // namespace veritune::onnx
