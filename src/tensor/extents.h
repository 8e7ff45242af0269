// The shapes and types of a graph's values, which may be open. A tensor's are always numbers.
#pragma once

#include "tensor/extent.h"
#include "tensor/shape.h"

namespace veritune {

class Extents : public std::vector<Extent> {
 public:
  using vector::vector;
  // NOLINTBEGIN(google-explicit-constructor)
  Extents(const Shape& shape) : vector(shape.begin(), shape.end()) {}
  /// Throws Undecided if one is open.
  operator Shape() const { return {begin(), end()}; }
  // NOLINTEND(google-explicit-constructor)

  bool is_open() const;
  Shape typical() const;

  /// Whether they are the same for all lengths, as `Extent::is` says.
  friend bool operator==(const Extents& first, const Extents& second);
};

/// Whether they are equal. Unlike `==`, it throws Undecided if that depends on the lengths.
bool agree(const Extents& first, const Extents& second);

/// As for a Shape, but it also asks whether an open extent is 0. So none in a graph can be, and an
/// empty shape is not open. Only a run can tell whether open extents come to too many elements.
void validate_shape(const Extents& shape);

Extent element_count(const Extents& shape);
Extents dense_strides(const Extents& shape);
Extents concatenate(Extents first, const Extents& second);
std::string to_string(const Extents& shape);

struct ValueType {
  ValueType() = default;
  ValueType(DType dtype, Extents shape) : dtype(dtype), shape(std::move(shape)) {}
  // NOLINTBEGIN(google-explicit-constructor)
  ValueType(const TensorType& type) : dtype(type.dtype), shape(type.shape) {}
  operator TensorType() const { return {dtype, shape}; }
  // NOLINTEND(google-explicit-constructor)

  Extent byte_count() const { return element_count(shape) * size_of(dtype); }
  bool operator==(const ValueType&) const = default;
  bool operator==(const TensorType& other) const { return *this == ValueType(other); }

  DType dtype = DType::float32;
  Extents shape;
};

std::string to_string(const ValueType& type);

}  // namespace veritune
