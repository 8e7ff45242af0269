#pragma once

#include <cstdint>

namespace veritune {

/// These round as their names say for a dividend of either sign. The divisor is positive.
constexpr int64_t floor_div(int64_t dividend, int64_t divisor) {
  return dividend / divisor - (dividend % divisor < 0 ? 1 : 0);
}

constexpr int64_t ceil_div(int64_t dividend, int64_t divisor) {
  return -floor_div(-dividend, divisor);
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

constexpr double real(int64_t number) {
  return static_cast<double>(number);
}

/// In float32 elements. Tensors start on multiples of it.
inline constexpr int64_t cache_line = 16;

}  // namespace veritune
