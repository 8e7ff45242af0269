#pragma once

#include <cmath>
#include <compare>
#include <cstring>
#include <limits>
#include <string>

#include "tensor/dtype.h"

namespace veritune {

/// What a cast gives. Integers wrap. A float that becomes an integer truncates, saturates, and
/// takes NaN to 0. An integer reaches a 16-bit float by way of float32. All but 0 is true.
template <class To, class From>
To convert(From x) {
  if constexpr (is_narrow_float<From>) {
    return convert<To>(static_cast<double>(x));
  } else if constexpr (is_narrow_float<To> && std::is_integral_v<From>) {
    return To(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if (std::isnan(x)) return 0;
      if (x <= static_cast<From>(Limits::min())) return Limits::min();
      if (x >= static_cast<From>(Limits::max())) return Limits::max();
    }
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse)
  }
}

/// One element of any dtype, exactly.
struct Scalar {
  DType dtype = DType::float32;
  uint64_t bits = 0;  ///< its bytes, and then zeros

  template <class Number>
  static Scalar of(Number number) {
    Scalar scalar{dtype_of<Number>()};
    std::memcpy(&scalar.bits, &number, sizeof number);
    return scalar;
  }

  /// As a cast from float64 gives it, so an infinity names an integer's limit. Minus infinity is
  /// false.
  static Scalar of(DType dtype, double value);

  /// Converted, as by a cast.
  template <class Number>
  Number as() const {
    return with_number_type(dtype, [&]<class Own>(Own own) {
      std::memcpy(static_cast<void*>(&own), &bits, sizeof own);
      return convert<Number>(own);
    });
  }

  auto operator<=>(const Scalar&) const = default;
};

/// The fewest digits that read back as the same element.
std::string to_string(const Scalar& scalar);

}  // namespace veritune
