// Activations that several families share.
#pragma once

#include <limits>
#include <numbers>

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

inline Value thresholded_relu(Value x, double alpha) {
  return where(less(alpha, x), x, 0);
}

inline Value elu(Value x, double alpha) {
  const Value negative = apply(Function::expm1, x) * alpha;
  return where(less(x, 0), negative, x);
}

inline Value softplus(Value x) {
  const Value excess = apply(Function::log1p, exp(-abs(x)));
  return max(x, 0) + excess;
}

inline Value softsign(Value x) {
  return x / (abs(x) + 1);
}

inline Value gelu(Value x) {
  const Value gate = apply(Function::erf, x * (std::numbers::sqrt2 / 2)) + 1;
  return x * 0.5 * gate;
}

/// Gelu's approximation by tanh. (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
inline Value tanh_gelu(Value x) {
  constexpr double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (x * x * (0.044715 * scale) + scale));
}

}  // namespace veritune::onnx
