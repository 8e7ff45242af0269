#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor/dtype.h"

namespace veritune {

using Shape = std::vector<int64_t>;

/// These limits keep all index arithmetic far from overflow.
inline constexpr int64_t max_elements = int64_t{1} << 30;
inline constexpr size_t max_rank = 12;

/// Throws unless the extents are non-negative and within the limits.
void validate_shape(const Shape& shape);

int64_t element_count(const Shape& shape);

/// Row-major strides, in elements.
Shape dense_strides(const Shape& shape);

/// Steps `position` through `shape` in row-major order. False once it has wrapped round to zero.
bool advance(Shape& position, const Shape& shape);

/// The element at a row-major position.
Shape coordinates_of(int64_t position, const Shape& shape);

/// Such as "[1, 3, 224, 224]".
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::float32;
  Shape shape;

  int64_t byte_count() const { return element_count(shape) * static_cast<int64_t>(size_of(dtype)); }
  bool operator==(const TensorType&) const = default;
};

/// Such as "float32[1, 1000]".
std::string to_string(const TensorType& type);

}  // namespace veritune
