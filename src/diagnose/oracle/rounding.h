// Changes to the elements of a float tensor, from which the reference's other runs are made.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "tensor/tensor.h"

namespace veritune::diagnose {

/// Each element after `change`, which works in float64. Only float32 and float64 tensors change.
template <class Change>
Tensor mapped(const Tensor& tensor, Change change) {
  const auto map = [&]<class Number>(Number) {
    Tensor result(tensor.type());
    std::ranges::transform(tensor.elements<Number>(), result.elements<Number>().begin(),
                           [&](Number x) { return static_cast<Number>(change(double{x})); });
    return result;
  };
  if (tensor.dtype() == DType::float32) return map(float{});
  return tensor.dtype() == DType::float64 ? map(double{}) : tensor;
}

/// The stored bits of a float dtype's mantissa.
constexpr int mantissa_of(DType dtype) {
  if (dtype == DType::float16) return 10;
  if (dtype == DType::bfloat16) return 7;
  return dtype == DType::float64 ? 52 : 23;
}

inline constexpr double largest_float16 = 65504;

/// To nearest with ties to even, or towards zero. The range stays float64's.
inline double with_mantissa(double x, int bits, bool truncates = false) {
  const int dropped = 52 - bits;
  const auto word = std::bit_cast<uint64_t>(x);
  const uint64_t carry =
      truncates ? 0 : (uint64_t{1} << (dropped - 1)) - 1 + ((word >> dropped) & 1);
  return std::isnan(x) ? x : std::bit_cast<double>((word + carry) >> dropped << dropped);
}

/// What is left of a number once it has been stored as a 16-bit float.
inline double stored_as(DType narrow, double x) {
  return narrow == DType::float16 ? static_cast<double>(Float16(x))
                                  : static_cast<double>(BFloat16(x));
}

}  // namespace veritune::diagnose
