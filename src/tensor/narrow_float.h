#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace veritune {

/// A 16-bit float with that many stored bits of mantissa. It converts, and has no arithmetic.
template <int Mantissa>
class NarrowFloat {
 public:
  NarrowFloat() = default;

  /// Rounds to nearest, ties to even.
  explicit NarrowFloat(double value)
      : bits_((std::signbit(value) ? sign : 0) | encode(std::abs(value))) {}

  explicit operator double() const {
    const int magnitude = bits_ & ~sign;
    const int field = std::max(magnitude >> Mantissa, 1);
    double value = (magnitude - ((field - 1) << Mantissa)) * power_of_two(field - bias - Mantissa);
    if (magnitude == infinity) value = std::numeric_limits<double>::infinity();
    if (magnitude > infinity) value = std::numeric_limits<double>::quiet_NaN();
    return (bits_ & sign) != 0 ? -value : value;
  }

 private:
  static constexpr int sign = 1 << 15;
  static constexpr int infinity = sign - (1 << Mantissa);
  static constexpr int bias = (1 << (14 - Mantissa)) - 1;

  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<int64_t>(exponent + 1023) << 52);
  }

  static int encode(double magnitude) {
    if (std::isnan(magnitude)) return infinity | 1 << (Mantissa - 1);
    const int exponent =
        std::max(static_cast<int>(std::bit_cast<int64_t>(magnitude) >> 52) - 1023, 1 - bias);
    if (exponent > bias) return infinity;
    // Beside this number, a double's last place is ours. A carry out of the mantissa is welcome.
    const double rounder = power_of_two(exponent - Mantissa + 52);
    const int64_t steps =
        std::bit_cast<int64_t>(magnitude + rounder) - std::bit_cast<int64_t>(rounder);
    return ((exponent + bias - 1) << Mantissa) + static_cast<int>(steps);
  }

  uint16_t bits_ = 0;
};

using Float16 = NarrowFloat<10>;
using BFloat16 = NarrowFloat<7>;

template <class Number>
inline constexpr bool is_narrow_float = false;
template <int Mantissa>
inline constexpr bool is_narrow_float<NarrowFloat<Mantissa>> = true;

}  // namespace veritune
