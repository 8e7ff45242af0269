// What the bounds of elementwise nodes and of sums share.
#pragma once

#include <limits>
#include <vector>

#include "check/kernel/bounds.h"

namespace veritune::bounds {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

struct Precision {
  double roundoff;
  double largest;
  double smallest_normal;  ///< which allows for a device that flushes subnormal results
};

/// The reference has no wider type than float64, so there the roundoff covers its errors too.
Precision precision_of(DType dtype);

inline std::span<double> elements(const Tensor& tensor) {
  return tensor.elements<double>();
}

inline bool is_continuous(const Tensor& held) {
  return held.dtype() == DType::float64;
}

template <class Pick>
std::vector<Tensor> each(std::span<const Bounded> operands, Pick pick) {
  std::vector<Tensor> tensors;
  for (const Bounded& operand : operands) tensors.push_back(pick(operand));
  return tensors;
}

Tensor evaluate(const Node& node, const std::vector<Tensor>& operands);
Tensor combine(ScalarOp op, const Tensor& left, const Tensor& right);
Tensor error_of(const Bounded& operand);
bool all_exact(std::span<const Bounded> operands);
bool has_unjudged(std::span<const Bounded> operands);
Bounded with_error(const Tensor& value, const Tensor& error);

Bounded bound_elementwise(const Node& node, std::span<const Bounded> operands, const Tensor& value,
                          const Accuracy& accuracy);

}  // namespace veritune::bounds
