#include "tensor/extents.h"

#include <algorithm>

#include "support/text.h"

namespace veritune {

bool Extents::is_open() const {
  return std::ranges::any_of(*this, &Extent::is_open);
}

Shape Extents::typical() const {
  Shape shape;
  for (const Extent& extent : *this) shape.push_back(extent.typical());
  return shape;
}

bool operator==(const Extents& first, const Extents& second) {
  return std::ranges::equal(first, second, &Extent::is);
}

bool agree(const Extents& first, const Extents& second) {
  return std::ranges::equal(first, second, std::equal_to());
}

void validate_shape(const Extents& shape) {
  Shape least;
  for (const Extent& extent : shape) {
    least.push_back(extent.is_open() && extent > 0 ? extent.bounds().low : int64_t{extent});
  }
  validate_shape(std::ranges::count(least, 0) > 0 ? Shape(shape) : least);
}

Extent element_count(const Extents& shape) {
  Extent count = 1;
  for (const Extent& extent : shape) count *= extent;
  return count;
}

Extents dense_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Extents concatenate(Extents first, const Extents& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string to_string(const Extents& shape) {
  return "[" + join(shape) + "]";
}

std::string to_string(const ValueType& type) {
  return std::string(name_of(type.dtype)) + to_string(type.shape);
}

}  // namespace veritune
