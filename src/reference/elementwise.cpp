#include "reference/elementwise.h"

#include <algorithm>

#include "reference/indexing.h"
#include "reference/scalar.h"

namespace veritune::reference {
namespace {

template <class To, class From>
Tensor converted(const Tensor& tensor) {
  Tensor result({dtype_of<To>(), tensor.shape()});
  std::ranges::transform(tensor.elements<From>(), result.elements<To>().begin(),
                         [](From x) { return convert<To>(x); });
  return result;
}

/// An operand as rows: its elements along the result's last axis are `step` apart.
struct Rows {
  Tensor tensor;
  int64_t pitch;
  int64_t step;
};

/// The usual broadcasts, of a scalar, a column and a row, need no copy.
Rows rows_of(const Tensor& operand, const Shape& shape) {
  if (operand.size() == 1) return {operand, 0, 0};
  if (operand.shape().back() == 1 && operand.size() * shape.back() == element_count(shape)) {
    return {operand, 1, 0};
  }
  if (operand.shape().back() == operand.size() && operand.size() == shape.back()) {
    return {operand, 0, 1};
  }
  return {broadcast(operand, shape), shape.back(), 1};
}

/// With steps that it knows, the compiler uses vectors.
template <class Number, class OnElements>
void apply_to_row(OnElements on_elements, const Number* a, int64_t a_step, const Number* b,
                  int64_t b_step, std::span<Number> results) {
  const auto walk = [&](size_t left, size_t right) {
    for (size_t i = 0; i < results.size(); ++i) results[i] = on_elements(a[i * left], b[i * right]);
  };
  if (std::is_integral_v<Number> || a_step == 0) return walk(a_step, b_step);
  if (b_step == 0) return walk(1, 0);
  walk(1, 1);
}

template <class Number>
Tensor apply_in(ScalarOp op, std::span<const Tensor> operands, const Shape& shape,
                const Tensor* spare) {
  constexpr DType working = dtype_of<Number>();
  Tensor result = spare != nullptr ? *spare : Tensor({working, shape});
  const int64_t length = shape.empty() ? 1 : shape.back();
  const Rows left = rows_of(cast(operands.front(), working), shape);
  const Rows right = operands.size() == 1 ? left : rows_of(cast(operands.back(), working), shape);
  with_function<Number>(op, 8 * size_of(operands.front().dtype()), [&](auto on_elements) {
    const Number* a = left.tensor.elements<Number>().data();
    const Number* b = right.tensor.elements<Number>().data();
    const std::span<Number> results = result.elements<Number>();
    for (size_t done = 0; done < results.size();
         done += length, a += left.pitch, b += right.pitch) {
      apply_to_row(on_elements, a, left.step, b, right.step, results.subspan(done, length));
    }
  });
  return result;
}

Tensor select(std::span<const Tensor> operands, const Shape& shape) {
  const Tensor conditions = broadcast(operands[0], shape);
  const Tensor then = broadcast(operands[1], shape);
  const Tensor otherwise = broadcast(operands[2], shape);
  Tensor result(then.type());
  with_bits_type(result.dtype(), [&]<class Bits>(Bits) {
    const std::span<bool> picks = conditions.elements<bool>();
    const Bits* first = bits_of<Bits>(then);
    const Bits* second = bits_of<Bits>(otherwise);
    Bits* results = bits_of<Bits>(result);
    for (size_t i = 0; i < picks.size(); ++i) results[i] = picks[i] ? first[i] : second[i];
  });
  return result;
}

}  // namespace

Tensor apply(ScalarOp op, std::span<const Tensor> operands, const Shape& shape,
             const Tensor* spare) {
  if (op == ScalarOp::select) return select(operands, shape);
  const DType dtype = operands.front().dtype();
  const Tensor result = with_working_type(
      dtype, [&]<class Number>(Number) { return apply_in<Number>(op, operands, shape, spare); });
  return cast(result, is_predicate(op) ? DType::boolean : dtype);
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  // Every dtype fits in its working type, so going through that changes nothing.
  return with_working_type(tensor.dtype(), [&]<class Working>(Working) {
    const Tensor held = tensor.dtype() == dtype_of<Working>()
                            ? tensor
                            : with_number_type(tensor.dtype(), [&]<class From>(From) {
                                return converted<Working, From>(tensor);
                              });
    if (dtype == held.dtype()) return Tensor(held);
    return with_number_type(dtype, [&]<class To>(To) { return converted<To, Working>(held); });
  });
}

}  // namespace veritune::reference
