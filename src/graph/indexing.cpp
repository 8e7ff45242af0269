#include "graph/indexing.h"

#include <limits>
#include <numeric>

namespace veritune {
namespace {

template <class Item>
auto place_in(std::vector<Item>& items, size_t position) {
  return items.begin() + static_cast<ptrdiff_t>(position);
}

}  // namespace

Value iota(Builder& builder, Extent count, size_t axis, size_t rank) {
  Extents shape(rank, 1);
  shape[axis] = count;
  if (count.is_open()) {
    return prefix(ScalarOp::add, full(builder, {DType::int64, shape}, 1), axis) - 1;
  }
  const Tensor numbers({DType::int64, shape});
  std::iota(numbers.elements<int64_t>().begin(), numbers.elements<int64_t>().end(), 0);
  return builder.constant(numbers);
}

Value full(Builder& builder, const ValueType& type, double value) {
  const Value one = builder.constant(Tensor::filled({type.dtype, {}}, value));
  return broadcast_to(one, type.shape);
}

Value broadcast_to(Value x, const Extents& shape) {
  const Extents own = x.shape();
  if (broadcast_shapes(own, shape) != shape) {
    throw InputError("the shape {} does not broadcast to {}", to_string(own), to_string(shape));
  }
  if (with_rank(own, shape.size()) == shape) return reshape(x, shape);
  Access access;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    access.push_back(own[axis].is(1) ? 0 : Affine::variable(shape.size() - own.size() + axis));
  }
  return view(x, shape, access);
}

Value slice(Value x, size_t axis, Extent start, Extent count, int64_t step, double fill) {
  Extents shape = x.shape();
  if (start.is(0) && count.is(shape.at(axis)) && step == 1) return x;
  Access access = identity_access(shape.size());
  shape.at(axis) = count;
  access[axis] = access[axis] * step + start;
  return view(x, shape, access, fill);
}

Value pick(Value x, size_t axis, Extent position) {
  const Value one = slice(x, axis, position, 1);
  Extents shape = x.shape();
  shape.erase(place_in(shape, axis));
  return reshape(one, shape);
}

Value unsqueeze(Value x, size_t axis) {
  Extents shape = x.shape();
  shape.insert(place_in(shape, axis), 1);
  return reshape(x, shape);
}

Value move_axis(Value x, size_t from, size_t to) {
  if (from == to) return x;
  std::vector<size_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(place_in(order, from));
  order.insert(place_in(order, to), from);
  return transpose(x, order);
}

void require_all(Value holds, Value subjects, const std::string& message) {
  // Require takes 0 for no violation, so a subject of 0 travels as the lowest int64.
  const Value numbers = cast(subjects, DType::int64);
  const Value marked = where(equal(numbers, 0), -std::numeric_limits<double>::infinity(), numbers);
  const Value violations = bitcast(where(holds, 0, marked), DType::uint64);
  std::vector<size_t> axes(violations.rank());
  std::iota(axes.begin(), axes.end(), 0);
  const Value worst = bitcast(reduce(ScalarOp::max, violations, axes), DType::int64);
  holds.builder->add(Require{message}, {reshape(worst, {})}, {DType::int64, {}});
}

std::string describe_extent(Extent extent) {
  return extent.is_open() ? "its axis" : fmt::format("an extent of {}", extent);
}

Value checked_indices(Value indices, Extent extent, bool may_be_negative) {
  if (!is_integer(indices.dtype())) {
    throw InputError("indices must be integers, but are {}", name_of(indices.dtype()));
  }
  const Value given = cast(indices, DType::int64);
  const Value is_above_lowest = less(may_be_negative ? -extent - 1 : Extent(-1), given);
  require_all(is_above_lowest & less(given, extent), given,
              "index {} is out of range for " + describe_extent(extent));
  if (!may_be_negative) return given;
  const Value from_end = given + extent;
  return select(less(given, 0), from_end, given);
}

Value gather_along(Value x, size_t axis, Value indices) {
  Extents shape = x.shape();
  shape.at(axis) = 1;
  return x.builder->add(Gather{axis}, {x, indices},
                        {x.dtype(), broadcast_shapes(shape, indices.shape())});
}

Value take(Value x, size_t axis, Value indices) {
  Extents shape = x.shape();
  const Extents own = indices.shape();
  Extents spread(shape.size(), 1);
  spread.at(axis) = element_count(own);
  shape.insert(shape.erase(place_in(shape, axis)), own.begin(), own.end());
  return reshape(gather_along(x, axis, reshape(indices, spread)), shape);
}

Value scatter_along(Value target, size_t axis, Value indices, Value updates,
                    std::optional<ScalarOp> combiner) {
  std::vector operands{target, indices, updates};
  if (combiner) operands = {widened(target), indices, widened(updates)};
  return cast(target.builder->add(Scatter{axis, combiner}, operands, operands[0].type()),
              target.dtype());
}

Value prefix(ScalarOp combiner, Value x, size_t axis) {
  const Value terms = widened(x);
  return cast(x.builder->add(Prefix{combiner, axis}, {terms}, terms.type()), x.dtype());
}

Value sort_keys(Value x) {
  if (!is_float(x.dtype())) return x.dtype() == DType::boolean ? cast(x, DType::uint8) : x;
  const Value number = widened(x);
  const Value bits = bitcast(number, integer_dtype(size_of(number.dtype()), true));
  const Value largest = scalar(bits, std::numeric_limits<double>::infinity());
  const Value magnitude = bits & largest;
  const Value negated = -magnitude;
  const Value key = select(less(bits, 0), negated, magnitude);
  return select(apply(ScalarOp::is_nan, number), largest, key);
}

Value reversed_keys(Value keys) {
  return keys ^ (kind_of(keys.dtype()) == 'i' ? -1 : std::numeric_limits<double>::infinity());
}

Value argsort(Value x, size_t axis, bool descending) {
  // The number of a sort's passes depends on the length, so the axis cannot stay open.
  validate_shape(Shape{x.shape().at(axis)});
  const Value keys = descending ? reversed_keys(sort_keys(x)) : sort_keys(x);
  return x.builder->add(Sort{axis}, {keys}, {DType::int64, x.shape()});
}

Compacted compact(Value flags) {
  Builder& builder = *flags.builder;
  const Extent size = flags.shape().at(0);
  const Value so_far = prefix(ScalarOp::add, cast(flags, DType::int64), 0);
  const Value places = where(flags, so_far - 1, -1);
  const Value numbers = iota(builder, size);
  return {scatter_along(numbers, 0, places, numbers), pick(so_far, 0, size - 1)};
}

}  // namespace veritune
