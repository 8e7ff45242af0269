#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "support/error.h"
#include "tensor/narrow_float.h"

namespace veritune {

enum class DType : uint8_t {
  boolean,  ///< a byte that is 0 or 1
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
};

/// The C++ type of each dtype, in the same order.
using NumberTypes = std::tuple<bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                               uint64_t, Float16, float, double, BFloat16>;

/// NumPy's name for it, such as "float32".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

/// NumPy's letter for its family: b, i, u or f. NumPy itself has no bfloat16, and stores it as V.
char kind_of(DType dtype);
std::optional<DType> dtype_of_kind(char kind, size_t size);

size_t size_of(DType dtype);

inline bool is_float(DType dtype) {
  return dtype >= DType::float16;
}

/// These two are stored and converted, but never computed with.
inline bool is_narrow(DType dtype) {
  return dtype == DType::float16 || dtype == DType::bfloat16;
}

inline bool is_integer(DType dtype) {
  return dtype != DType::boolean && !is_float(dtype);
}

/// The integer dtype of that many bytes.
DType integer_dtype(size_t size, bool is_signed);

/// Calls `visitor` with a zero of the dtype's C++ type.
template <size_t Position = 0, class Visitor>
decltype(auto) with_number_type(DType dtype, Visitor visitor) {
  if constexpr (Position + 1 < std::tuple_size_v<NumberTypes>) {
    if (static_cast<size_t>(dtype) != Position) {
      return with_number_type<Position + 1>(dtype, visitor);
    }
  }
  return visitor(std::tuple_element_t<Position, NumberTypes>{});
}

/// The same with the unsigned type of the dtype's size, for code that only moves elements.
template <class Visitor>
decltype(auto) with_bits_type(DType dtype, Visitor visitor) {
  switch (size_of(dtype)) {
    case 1: return visitor(uint8_t{});
    case 2: return visitor(uint16_t{});
    case 4: return visitor(uint32_t{});
    default: return visitor(uint64_t{});
  }
}

template <class Number, size_t Position = 0>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<Number, std::tuple_element_t<Position, NumberTypes>>) {
    return static_cast<DType>(Position);
  } else {
    return dtype_of<Number, Position + 1>();
  }
}

}  // namespace veritune
