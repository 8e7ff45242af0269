#include "graph/builder.h"

#include <algorithm>
#include <utility>

namespace veritune {
namespace {

Shape with_rank(const Shape& shape, size_t rank) {
  return concatenate(Shape(rank - shape.size(), 1), shape);
}

}  // namespace

const Node& Value::node() const {
  return builder->graph[id];
}

Value Builder::add(Operation operation, const std::vector<Value>& operands, TensorType type) {
  Node node{std::move(operation), {}, std::move(type), "", origin};
  for (const Value operand : operands) node.operands.push_back(operand.id);
  return {this, graph.add(std::move(node))};
}

Value Builder::input(std::string name, TensorType type) {
  return {this, graph.add({Input{}, {}, std::move(type), std::move(name)})};
}

Value scalar(Value like, double number) {
  return like.builder->constant(Tensor::filled({like.dtype(), {}}, number));
}

Shape broadcast_shapes(const Shape& first, const Shape& second) {
  const size_t rank = std::max(first.size(), second.size());
  Shape shape = with_rank(first, rank);
  const Shape other = with_rank(second, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) shape[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != shape[axis]) {
      throw InputError("the shapes {} and {} do not broadcast together", to_string(first),
                       to_string(second));
    }
  }
  return shape;
}

Value apply(Function function, Value operand) {
  return operand.builder->add(Elementwise{function}, {operand}, operand.node().type);
}

Value apply(Function function, Value left, Value right) {
  if (left.dtype() != right.dtype()) {
    throw InputError("the operands are {} and {}, but must have one dtype", name_of(left.dtype()),
                     name_of(right.dtype()));
  }
  const Shape shape = broadcast_shapes(left.shape(), right.shape());
  const auto aligned = [&](Value operand) {
    return operand.rank() == 0 ? operand
                               : reshape(operand, with_rank(operand.shape(), shape.size()));
  };
  return left.builder->add(Elementwise{function}, {aligned(left), aligned(right)},
                           {left.dtype(), shape});
}

Value cast(Value operand, DType dtype) {
  if (operand.dtype() == dtype) return operand;
  return operand.builder->add(Elementwise{Function::cast}, {operand}, {dtype, operand.shape()});
}

Value reshape(Value operand, const Shape& shape) {
  if (operand.shape() == shape) return operand;
  return operand.builder->add(Reshape{}, {operand}, {operand.dtype(), shape});
}

Value view(Value operand, const Shape& shape, Access access, double fill) {
  return operand.builder->add(View{std::move(access), fill}, {operand}, {operand.dtype(), shape});
}

Value concat(const std::vector<Value>& operands, size_t axis) {
  TensorType type = operands.front().node().type;
  type.shape[axis] = 0;
  for (const Value operand : operands) {
    if (operand.rank() == type.shape.size()) type.shape[axis] += operand.shape()[axis];
  }
  return operands.front().builder->add(Concat{axis}, operands, type);
}

Value transpose(Value operand, const std::vector<size_t>& order) {
  Shape shape;
  Access access(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) {
    shape.push_back(operand.shape()[order[axis]]);
    access[order[axis]] = Affine::variable(axis);
  }
  return view(operand, shape, access);
}

Value reduce(Function combiner, Value operand, const std::vector<size_t>& axes) {
  Shape shape = operand.shape();
  Reduce reduction{combiner, {}, identity_access(shape.size())};
  for (const size_t axis : axes) {
    reduction.access[axis] = Affine::variable(shape.size() + reduction.extents.size());
    reduction.extents.push_back(std::exchange(shape[axis], 1));
  }
  return operand.builder->add(reduction, {operand}, {operand.dtype(), shape});
}

}  // namespace veritune
