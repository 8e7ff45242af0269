#include "graph/builder.h"

#include <algorithm>
#include <set>
#include <utility>

namespace veritune {
namespace {

void require_one_dtype(Value left, Value right) {
  if (left.dtype() != right.dtype()) {
    throw InputError("the operands are {} and {}, but must have one dtype", name_of(left.dtype()),
                     name_of(right.dtype()));
  }
}

Value add_elementwise(ScalarOp op, std::vector<Value> operands, DType dtype) {
  Extents shape;
  for (const Value operand : operands) shape = broadcast_shapes(shape, operand.shape());
  for (Value& operand : operands) {
    if (operand.rank() > 0) operand = reshape(operand, with_rank(operand.shape(), shape.size()));
  }
  return operands[0].builder->add(Elementwise{op}, operands, {dtype, shape});
}

Value apply_widened(ScalarOp op, std::vector<Value> operands) {
  const DType dtype = is_predicate(op) ? DType::boolean : operands[0].dtype();
  for (Value& operand : operands) operand = widened(operand);
  return cast(add_elementwise(op, operands, is_narrow(dtype) ? DType::float32 : dtype), dtype);
}

Value apply_to(ScalarOp op, const Operand& a, const Operand& b) {
  const Value left = a.beside(b);
  return apply(op, left, b.beside(a));
}

}  // namespace

Extents with_rank(const Extents& shape, size_t rank) {
  return concatenate(Extents(rank - shape.size(), 1), shape);
}

const Node& Value::node() const {
  return builder->graph[id];
}

Builder::Builder(Builder* outer) : outer_(&outer->innermost()), depth_(outer_->depth_ + 1) {
  if (depth_ > max_nesting) throw UnsupportedError("loops are nested over {} deep", max_nesting);
  outer_->inner_ = this;
}

Builder::~Builder() {
  if (outer_ != nullptr) outer_->inner_ = nullptr;
}

Value Builder::add(Operation operation, const std::vector<Value>& operands, ValueType type) {
  Builder& target = innermost();
  Node node{std::move(operation), {}, std::move(type), "", outermost().origin};
  for (const Value operand : operands) node.operands.push_back(target.own(operand).id);
  return {&target, target.graph.add(std::move(node))};
}

Value Builder::own(Value value) {
  if (value.builder == this) return value;
  ensure(outer_ != nullptr, "a value belongs to this graph or to one around it");
  value = outer_->own(value);
  // A constant is copied, so that the body's kernels can pack it, and so are lengths.
  if (!outer_->graph.depends_on_inputs(value.id)) return {this, copy_constant(value.id)};
  if (!brought_in_.contains(value.id)) {
    const Value stand_in = input(fmt::format("outer{}", captures_.size()), value.type());
    brought_in_[value.id] = stand_in.id;
    captures_.emplace(stand_in.id, value);
  }
  return {this, brought_in_[value.id]};
}

ValueId Builder::copy_constant(ValueId outer) {
  const Graph& source = outer_->graph;
  std::set<ValueId> missing;
  for (std::vector pending{outer}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (brought_in_.contains(value) || !missing.insert(value).second) continue;
    pending.insert(pending.end(), source[value].operands.begin(), source[value].operands.end());
  }
  for (const ValueId value : missing) {
    Node node = source[value];
    for (ValueId& operand : node.operands) operand = brought_in_.at(operand);
    brought_in_[value] = graph.add(std::move(node));
  }
  return brought_in_.at(outer);
}

std::vector<Value> Builder::trip_numbers() const {
  std::vector<Value> trips;
  for (Builder* body = inner_; body != nullptr; body = body->inner_) {
    trips.push_back({body, body->graph.inputs().front()});
  }
  return trips;
}

Value Builder::input(std::string name, ValueType type) {
  return {this, graph.add({Input{}, {}, std::move(type), std::move(name)})};
}

Value scalar(Value like, double number) {
  return like.builder->constant(Tensor::filled({like.dtype(), {}}, number));
}

Value lengths(Builder& builder, const Extents& values, const Extents& shape) {
  if (!values.is_open()) return builder.constant(Tensor::of<int64_t>(shape, values));
  return builder.add(Lengths{values}, {}, {DType::int64, shape});
}

Extents broadcast_shapes(const Extents& first, const Extents& second) {
  const size_t rank = std::max(first.size(), second.size());
  Extents shape = with_rank(first, rank);
  const Extents other = with_rank(second, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis].is(1)) shape[axis] = other[axis];
    if (!other[axis].is(1) && other[axis] != shape[axis] && other[axis] != 1 && shape[axis] != 1) {
      throw InputError("the shapes {} and {} do not broadcast together", to_string(first),
                       to_string(second));
    }
  }
  return shape;
}

Value apply(ScalarOp op, Value operand) {
  return apply_widened(op, {operand});
}

Value apply(ScalarOp op, Value left, Value right) {
  require_one_dtype(left, right);
  return apply_widened(op, {left, right});
}

Value select(Value condition, Value then, Value otherwise) {
  require_one_dtype(then, otherwise);
  return add_elementwise(ScalarOp::select, {condition, then, otherwise}, then.dtype());
}

Value bitcast(Value operand, DType dtype) {
  return operand.dtype() == dtype ? operand : add_elementwise(ScalarOp::bitcast, {operand}, dtype);
}

Value widened(Value operand) {
  return is_narrow(operand.dtype()) ? cast(operand, DType::float32) : operand;
}

Value cast(Value operand, DType dtype) {
  if (operand.dtype() == dtype) return operand;
  return operand.builder->add(Elementwise{ScalarOp::cast}, {operand}, {dtype, operand.shape()});
}

Value reshape(Value operand, const Extents& shape) {
  if (operand.shape() == shape) return operand;
  return operand.builder->add(Reshape{}, {operand}, {operand.dtype(), shape});
}

Value view(Value operand, const Extents& shape, Access access, double fill) {
  return operand.builder->add(View{std::move(access), fill}, {operand}, {operand.dtype(), shape});
}

Value concat(const std::vector<Value>& operands, size_t axis) {
  ValueType type = operands.front().node().type;
  type.shape[axis] = 0;
  for (const Value operand : operands) {
    if (operand.rank() == type.shape.size()) type.shape[axis] += operand.shape()[axis];
  }
  return operands.front().builder->add(Concat{axis}, operands, type);
}

Value transpose(Value operand, const std::vector<size_t>& order) {
  Extents shape;
  Access access(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) {
    shape.push_back(operand.shape()[order[axis]]);
    access[order[axis]] = Affine::variable(axis);
  }
  return view(operand, shape, access);
}

Value reduce(ScalarOp combiner, Value operand, const std::vector<size_t>& axes) {
  Extents shape = operand.shape();
  Reduce reduction{combiner, {}, identity_access(shape.size())};
  for (const size_t axis : axes) {
    reduction.access[axis] = Affine::variable(shape.size() + reduction.extents.size());
    reduction.extents.push_back(std::exchange(shape[axis], 1));
  }
  return reduce(reduction, operand, shape);
}

Value reduce(const Reduce& reduction, Value operand, const Extents& shape) {
  const Value terms = widened(operand);
  return cast(operand.builder->add(reduction, {terms}, {terms.dtype(), shape}), operand.dtype());
}

Value contract(const Contraction& product, Value left, Value right, const Extents& shape) {
  require_one_dtype(left, right);
  const std::vector factors{widened(left), widened(right)};
  return cast(left.builder->add(product, factors, {factors[0].dtype(), shape}), left.dtype());
}

Value Operand::beside(const Operand& other) const {
  if (value_) return *value_;
  if (!other.value_) throw InternalError("neither operand is a value");
  if (!length_) return scalar(*other.value_, number_);
  if (!length_->is_open()) return scalar(*other.value_, real(*length_));
  return cast(lengths(*other.value_->builder, {*length_}, {}), other.value_->dtype());
}

Value operator+(Operand a, Operand b) {
  return apply_to(ScalarOp::add, a, b);
}

Value operator-(Operand a, Operand b) {
  return apply_to(ScalarOp::sub, a, b);
}

Value operator*(Operand a, Operand b) {
  return apply_to(ScalarOp::mul, a, b);
}

Value operator/(Operand a, Operand b) {
  return apply_to(ScalarOp::div, a, b);
}

Value operator&(Operand a, Operand b) {
  return apply_to(ScalarOp::bit_and, a, b);
}

Value operator|(Operand a, Operand b) {
  return apply_to(ScalarOp::bit_or, a, b);
}

Value operator^(Operand a, Operand b) {
  return apply_to(ScalarOp::bit_xor, a, b);
}

Value max(Operand a, Operand b) {
  return apply_to(ScalarOp::max, a, b);
}

Value min(Operand a, Operand b) {
  return apply_to(ScalarOp::min, a, b);
}

Value less(Operand a, Operand b) {
  return apply_to(ScalarOp::less, a, b);
}

Value equal(Operand a, Operand b) {
  return apply_to(ScalarOp::equal, a, b);
}

Value less_or_equal(Operand a, Operand b) {
  const Value is_less = less(a, b);
  return is_less | equal(a, b);
}

Value where(Value condition, Operand then, Operand otherwise) {
  const Value first = then.beside(otherwise);
  return select(condition, first, otherwise.beside(then));
}

Value operator-(Value a) {
  return apply(ScalarOp::neg, a);
}

Value operator!(Value a) {
  if (a.dtype() != DType::boolean) throw InputError("{} is not bool", name_of(a.dtype()));
  return a ^ 1;
}

Value abs(Value a) {
  return apply(ScalarOp::abs, a);
}

Value floor(Value a) {
  return apply(ScalarOp::floor, a);
}

Value sqrt(Value a) {
  return apply(ScalarOp::sqrt, a);
}

Value exp(Value a) {
  return apply(ScalarOp::exp, a);
}

Value log(Value a) {
  return apply(ScalarOp::log, a);
}

Value tanh(Value a) {
  return apply(ScalarOp::tanh, a);
}

}  // namespace veritune
