#include "reference/elementwise.h"

#include <algorithm>

#include "reference/indexing.h"
#include "reference/scalar.h"

namespace veritune::reference {

Tensor apply(Function function, std::span<const Tensor> operands, const Shape& shape) {
  Tensor result({operands.front().dtype(), shape});
  const Tensor left = broadcast(operands.front(), shape);
  const Tensor right = broadcast(operands.back(), shape);
  with_number_type(result.dtype(), [&]<class Number>(Number) {
    with_function<Number>(function, [&](auto on_elements) {
      const std::span<Number> first = left.elements<Number>();
      std::transform(first.begin(), first.end(), right.elements<Number>().begin(),
                     result.elements<Number>().begin(), on_elements);
    });
  });
  return result;
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result({dtype, tensor.shape()});
  with_number_type(tensor.dtype(), [&]<class From>(From) {
    with_number_type(dtype, [&]<class To>(To) {
      std::ranges::transform(tensor.elements<From>(), result.elements<To>().begin(),
                             [](From x) { return convert<To>(x); });
    });
  });
  return result;
}

}  // namespace veritune::reference
