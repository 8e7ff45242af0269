#include "tensor/tensor.h"

#include <cmath>
#include <new>
#include <utility>

namespace veritune {

Tensor::Tensor(TensorType type) : type_(std::move(type)) {
  validate_shape(type_.shape);
  // Over-allocating costs less than an aligned allocation, which fragments glibc's heap.
  constexpr size_t cache_line = 64;
  const auto size = static_cast<size_t>(type_.byte_count());
  size_t room = size + cache_line;
  void* start = ::operator new(room);
  const std::shared_ptr<void> block(start, [](void* memory) { ::operator delete(memory); });
  storage_ = {block, static_cast<std::byte*>(std::align(cache_line, size, start, room))};
}

Tensor Tensor::borrow(TensorType type, const void* elements) {
  Tensor tensor;
  tensor.type_ = std::move(type);
  tensor.storage_ = {std::shared_ptr<void>(), static_cast<std::byte*>(const_cast<void*>(elements))};
  return tensor;
}

Tensor Tensor::filled(const TensorType& type, double value) {
  Tensor tensor(type);
  with_number_type(type.dtype, [&]<class Number>(Number) {
    const std::span<Number> elements = tensor.elements<Number>();
    std::fill(elements.begin(), elements.end(), static_cast<Number>(value));
  });
  return tensor;
}

double Tensor::at(int64_t position) const {
  ensure(position >= 0 && position < size(), "an element is inside its tensor");
  return with_number_type(dtype(), [&]<class Number>(Number) {
    return static_cast<double>(elements<Number>()[position]);
  });
}

Tensor Tensor::reshaped(Shape shape) const {
  ensure(element_count(shape) == size(), "a reshape keeps the number of elements");
  Tensor tensor = *this;
  tensor.type_.shape = std::move(shape);
  return tensor;
}

bool all_finite(const Tensor& tensor) {
  return with_number_type(tensor.dtype(), [&]<class Number>(Number) {
    const std::span<Number> elements = tensor.elements<Number>();
    return std::all_of(elements.begin(), elements.end(), [](Number x) { return std::isfinite(x); });
  });
}

}  // namespace veritune
