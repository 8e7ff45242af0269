#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tensor/shape.h"

namespace veritune {

/// A dense, row-major array in host memory. Copies share their elements, so a tensor is written
/// only by whoever made it, before anyone else sees it.
class Tensor {
 public:
  Tensor() = default;

  /// The elements start undefined.
  explicit Tensor(TensorType type);

  /// Uses memory that the caller keeps alive and unchanged.
  static Tensor borrow(TensorType type, const void* elements);

  /// Every element is `value`, converted to the dtype.
  static Tensor filled(const TensorType& type, double value);

  template <class Number>
  static Tensor of(const Shape& shape, const std::vector<Number>& elements) {
    Tensor tensor({dtype_of<Number>(), shape});
    ensure(std::ssize(elements) == tensor.size(), "the elements fill the shape");
    std::copy(elements.begin(), elements.end(), tensor.elements<Number>().begin());
    return tensor;
  }

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return element_count(type_.shape); }

  std::span<std::byte> bytes() const {
    return {storage_.get(), storage_ ? static_cast<size_t>(type_.byte_count()) : 0};
  }

  template <class Number>
  std::span<Number> elements() const {
    ensure(dtype() == dtype_of<std::remove_const_t<Number>>(), "elements are read as their dtype");
    return {reinterpret_cast<Number*>(storage_.get()), bytes().size() / sizeof(Number)};
  }

  /// One element, by its row-major position.
  double at(int64_t position) const;

  Tensor reshaped(Shape shape) const;

 private:
  TensorType type_;
  std::shared_ptr<std::byte> storage_;
};

using NamedTensors = std::map<std::string, Tensor>;

/// False if any element is infinite or NaN.
bool all_finite(const Tensor& tensor);

}  // namespace veritune
