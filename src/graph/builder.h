// Writes graphs as expressions: `max(x * scale + shift, 0)`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace veritune {

class Builder;

/// A value of a graph under construction.
struct Value {
  Builder* builder;
  ValueId id;

  /// Adding a node invalidates the reference.
  const Node& node() const;
  ValueType type() const { return node().type; }
  Extents shape() const { return node().shape(); }
  DType dtype() const { return node().type.dtype; }
  size_t rank() const { return node().shape().size(); }
  Value operand(size_t position) const { return {builder, node().operands[position]}; }
};

using Values = std::vector<Value>;

/// While a builder for a loop's body exists, whatever is added through its outer builders goes to
/// it instead, and the values that it needs from them become the body's inputs.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  /// For a body inside the innermost graph that `outer` is building.
  explicit Builder(Builder* outer);

  Graph graph;
  std::string origin;  ///< given to each node added, here or in a body

  Value add(Operation operation, const std::vector<Value>& operands, ValueType type);
  Value input(std::string name, ValueType type);
  Value constant(const Tensor& value) { return add(Constant{value}, {}, value.type()); }

  /// The same value, in this builder's own graph.
  Value own(Value value);

  /// The inputs that stand for values of the graph around this one.
  const std::map<ValueId, Value>& captures() const { return captures_; }
  bool is_body() const { return outer_ != nullptr; }
  /// The number of the trip in each body that is being built inside this graph, outermost first.
  std::vector<Value> trip_numbers() const;

 private:
  Builder& innermost() { return inner_ != nullptr ? inner_->innermost() : *this; }
  Builder& outermost() { return outer_ != nullptr ? outer_->outermost() : *this; }
  ValueId copy_constant(ValueId outer);

  Builder* outer_ = nullptr;
  Builder* inner_ = nullptr;
  size_t depth_ = 0;
  std::map<ValueId, ValueId> brought_in_;  ///< by their numbers in the outer graph
  std::map<ValueId, Value> captures_;
};

/// A scalar constant with the dtype of `like`.
Value scalar(Value like, double number);

/// Extents as an int64 tensor, which is a constant unless one is open.
Value lengths(Builder& builder, const Extents& values, const Extents& shape);

/// The shape that both broadcast to, by NumPy's rule.
Extents broadcast_shapes(const Extents& first, const Extents& second);

/// The shape with extents of 1 in front.
Extents with_rank(const Extents& shape, size_t rank);

/// Operands broadcast by NumPy's rule. Here and below, a 16-bit float is computed with as float32,
/// and the result is rounded back.
Value apply(ScalarOp op, Value operand);
Value apply(ScalarOp op, Value left, Value right);
Value select(Value condition, Value then, Value otherwise);
Value cast(Value operand, DType dtype);
Value bitcast(Value operand, DType dtype);

/// As float32 if it is a 16-bit float, and else as it is.
Value widened(Value operand);

Value reshape(Value operand, const Extents& shape);
Value view(Value operand, const Extents& shape, Access access, double fill = 0);
Value concat(const std::vector<Value>& operands, size_t axis);

/// Axis i of the result is axis `order[i]` of the operand.
Value transpose(Value operand, const std::vector<size_t>& order);

/// Reduces whole axes, which stay in the result with extent 1.
Value reduce(ScalarOp combiner, Value operand, const std::vector<size_t>& axes);

/// Combines terms over the axes that `reduction` names.
Value reduce(const Reduce& reduction, Value operand, const Extents& shape);
Value contract(const Contraction& product, Value left, Value right, const Extents& shape);

/// A value, or a number that takes the dtype of the value beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}      // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)

  Operand(Extent length) : length_(length) {}  // NOLINT(google-explicit-constructor)

  /// One of the two is a value.
  Value beside(const Operand& other) const;

 private:
  std::optional<Value> value_;
  double number_ = 0;
  std::optional<Extent> length_;
};

Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);
Value operator&(Operand a, Operand b);
Value operator|(Operand a, Operand b);
Value operator^(Operand a, Operand b);
Value max(Operand a, Operand b);
Value min(Operand a, Operand b);
Value less(Operand a, Operand b);
Value equal(Operand a, Operand b);
/// False, as all of them are, if either is NaN.
Value less_or_equal(Operand a, Operand b);
Value where(Value condition, Operand then, Operand otherwise);

Value operator-(Value a);
Value operator!(Value a);  ///< of a bool
Value abs(Value a);
Value floor(Value a);
Value sqrt(Value a);
Value exp(Value a);
Value log(Value a);
Value tanh(Value a);

}  // namespace veritune
