// Writes graphs as expressions: `max(x * scale + shift, 0)`.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace veritune {

class Builder;

/// A value of a graph under construction.
struct Value {
  Builder* builder;
  ValueId id;

  const Node& node() const;
  Shape shape() const { return node().shape(); }
  DType dtype() const { return node().type.dtype; }
  size_t rank() const { return node().shape().size(); }
};

class Builder {
 public:
  Graph graph;
  std::string origin;  ///< given to each node added

  Value add(Operation operation, const std::vector<Value>& operands, TensorType type);
  Value input(std::string name, TensorType type);
  Value constant(const Tensor& value) { return add(Constant{value}, {}, value.type()); }
};

/// A scalar constant with the dtype of `like`.
Value scalar(Value like, double number);

/// The shape that both broadcast to, by NumPy's rule.
Shape broadcast_shapes(const Shape& first, const Shape& second);

Value apply(Function function, Value operand);
Value apply(Function function, Value left, Value right);  ///< broadcasts by NumPy's rule
Value cast(Value operand, DType dtype);

Value reshape(Value operand, const Shape& shape);
Value view(Value operand, const Shape& shape, Access access, double fill = 0);
Value concat(const std::vector<Value>& operands, size_t axis);

/// Axis i of the result is axis `order[i]` of the operand.
Value transpose(Value operand, const std::vector<size_t>& order);

/// Reduces whole axes, which stay in the result with extent 1.
Value reduce(Function combiner, Value operand, const std::vector<size_t>& axes);

inline Value operator+(Value a, Value b) {
  return apply(Function::add, a, b);
}
inline Value operator-(Value a, Value b) {
  return apply(Function::sub, a, b);
}
inline Value operator*(Value a, Value b) {
  return apply(Function::mul, a, b);
}
inline Value operator/(Value a, Value b) {
  return apply(Function::div, a, b);
}
inline Value operator+(Value a, double b) {
  return a + scalar(a, b);
}
inline Value operator*(Value a, double b) {
  return a * scalar(a, b);
}
inline Value operator/(Value a, double b) {
  return a / scalar(a, b);
}
inline Value operator/(double a, Value b) {
  return scalar(b, a) / b;
}
inline Value operator-(Value a) {
  return apply(Function::neg, a);
}
inline Value max(Value a, Value b) {
  return apply(Function::max, a, b);
}
inline Value min(Value a, Value b) {
  return apply(Function::min, a, b);
}
inline Value max(Value a, double b) {
  return max(a, scalar(a, b));
}
inline Value min(Value a, double b) {
  return min(a, scalar(a, b));
}
inline Value sqrt(Value a) {
  return apply(Function::sqrt, a);
}
inline Value exp(Value a) {
  return apply(Function::exp, a);
}

}  // namespace veritune
