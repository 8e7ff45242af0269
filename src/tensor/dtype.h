#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "support/error.h"

namespace veritune {

enum class DType : uint8_t {
  boolean,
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
};

/// NumPy's name for it, such as "float32".
std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);

/// NumPy's letter for its family: b, i, u or f.
char kind_of(DType dtype);
std::optional<DType> dtype_of_kind(char kind, size_t size);

size_t size_of(DType dtype);

inline bool is_float(DType dtype) {
  return kind_of(dtype) == 'f';
}

/// Calls `function` with a zero of the dtype's C++ type. Other dtypes can be stored and moved,
/// but not computed with.
template <class Function>
decltype(auto) with_number_type(DType dtype, Function function) {
  switch (dtype) {
    case DType::int32: return function(int32_t{});
    case DType::int64: return function(int64_t{});
    case DType::float32: return function(float{});
    case DType::float64: return function(double{});
    default: throw UnsupportedError("computing with {} is not supported", name_of(dtype));
  }
}

template <class Number>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<Number, int32_t>) {
    return DType::int32;
  } else if constexpr (std::is_same_v<Number, int64_t>) {
    return DType::int64;
  } else if constexpr (std::is_same_v<Number, float>) {
    return DType::float32;
  } else {
    static_assert(std::is_same_v<Number, double>);
    return DType::float64;
  }
}

}  // namespace veritune
