#include "tensor/shape.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "support/text.h"

namespace veritune {

void validate_shape(const Shape& shape) {
  if (shape.size() > max_rank) {
    throw UnsupportedError("a tensor has {} dimensions; the limit is {}", shape.size(), max_rank);
  }
  double elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) throw InputError("the shape {} has a negative extent", to_string(shape));
    elements *= static_cast<double>(std::max<int64_t>(extent, 1));
  }
  if (elements > static_cast<double>(max_elements)) {
    throw UnsupportedError("the shape {} has more than {} elements", to_string(shape),
                           max_elements);
  }
}

int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

bool advance(Shape& position, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

Shape coordinates_of(int64_t position, const Shape& shape) {
  Shape coordinates = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    coordinates[axis] = position / coordinates[axis] % shape[axis];
  }
  return coordinates;
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape) + "]";
}

std::string to_string(const TensorType& type) {
  return std::string(name_of(type.dtype)) + to_string(type.shape);
}

}  // namespace veritune
