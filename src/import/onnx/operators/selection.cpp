// Operators that pick elements by their values. How many they pick may be known only from a run.
#include <algorithm>
#include <cmath>

#include "graph/control.h"
#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/suppression.h"
#include "support/arithmetic.h"

namespace veritune::onnx {
namespace {

Value flattened(Value x) {
  return reshape(x, {element_count(x.shape())});
}

/// The row-major positions of the flags that are true. What is `kept` is needed afterwards.
Value true_positions(OnnxNode& node, Value flags, Values kept = {}) {
  if (element_count(flags.shape()) == 0) return iota(node.builder(), 0);
  const auto [positions, count] = node.shape_values().compacted(flags);
  kept.push_back(positions);
  return slice(positions, 0, 0, node.shape_values().count_of(count, kept));
}

/// A row of coordinates for each axis of the shape.
Value coordinates_of(Value positions, const Extents& shape) {
  Builder& builder = *positions.builder;
  const auto column = [&](const Extents& numbers) {
    return lengths(builder, numbers, {std::ssize(numbers), 1});
  };
  const Value quotients = positions / column(dense_strides(shape));
  return apply(ScalarOp::rem, quotients, column(shape));
}

/// The positions of the largest integers, in order. Those lie in as many blocks with the largest
/// maxima, also where some are equal, so only those blocks have to be sorted.
Value largest_keys(Value keys, size_t axis, Extent count) {
  constexpr int64_t least_length = 256;
  constexpr int64_t least_block = 4;
  const int64_t length = keys.shape()[axis];
  const int64_t block =
      count.is_open() || count.is(0) ? 0 : std::llround(std::sqrt(real(length) / real(count)));
  if (length < least_length || block < least_block) {
    return slice(argsort(keys, axis, true), axis, 0, count);
  }
  const int64_t blocks = ceil_div(length, block);
  Extents shape = keys.shape();
  shape[axis] = block;
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), blocks);
  const auto lowest = Scalar::of(keys.dtype(), identity_of(ScalarOp::max)).as<double>();
  const Value split = reshape(slice(keys, axis, 0, blocks * block, 1, lowest), shape);
  const Value maxima = pick(reduce(ScalarOp::max, split, {axis + 1}), axis + 1, 0);
  const Value ranked = largest_keys(maxima, axis, count);
  // Equal elements keep their order only if the blocks do.
  const Value chosen = gather_along(ranked, axis, argsort(ranked, axis));
  shape = keys.shape();
  shape[axis] = count * block;
  const Value candidates = reshape(gather_along(split, axis, unsqueeze(chosen, axis + 1)), shape);
  const Value places = largest_keys(candidates, axis, count);
  const Value own = places / real(block);
  return (gather_along(chosen, axis, own) - own) * real(block) + places;
}

Values top_k(OnnxNode& node) {
  const Value x = node.input(0);
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const Extent count =
      node.opset() < 10 ? Extent(node.required<int64_t>("k")) : node.integer_of(node.input(1));
  if (count < 0 || count > x.shape()[axis]) {
    throw InputError("k is {}, but must be from 0 to {}", count, x.shape()[axis]);
  }
  if (node.opset() >= 11) node.ignore("sorted");
  const bool wants_largest = node.opset() < 11 || node.flag("largest", true);
  const Value positions =
      largest_keys(wants_largest ? sort_keys(x) : reversed_keys(sort_keys(x)), axis, count);
  return {gather_along(x, axis, positions), positions};
}

Value non_zero(OnnxNode& node) {
  const Value x = node.input(0);
  return coordinates_of(true_positions(node, cast(x, DType::boolean)), x.shape());
}

/// The first input and its `axis`; without that attribute, the input as a vector.
std::pair<Value, size_t> input_and_axis(OnnxNode& node) {
  const Value x = node.input(0);
  const std::optional<int64_t> axis = node.attribute<int64_t>("axis");
  if (!axis) return {flattened(x), 0};
  return {x, resolve_axis(*axis, x.rank())};
}

Value compress(OnnxNode& node) {
  const Value condition = expect_dtype(node.input(1), DType::boolean);
  const Extent length = expect_rank(condition, 1, 1).shape()[0];
  const Value positions = true_positions(node, condition);
  const auto [x, axis] = input_and_axis(node);
  const Extent extent = x.shape()[axis];
  return take(
      x, axis,
      !surely_at_most(length, extent) ? checked_indices(positions, extent, false) : positions);
}

/// The stable, lexicographic order of the rows of a matrix of integers.
Value order_of_rows(Value keys) {
  const Extents shape = keys.shape();
  if (shape[1] == 1) return argsort(flattened(keys), 0);
  const auto sort_by_column = [&](Value trip, const Values& order) {
    const Value column = take(keys, 1, static_cast<double>(shape[1] - 1) - trip);
    return Values{take(order[0], 0, argsort(take(column, 0, order[0]), 0))};
  };
  return repeat(*keys.builder, shape[1], {iota(*keys.builder, shape[0])}, sort_by_column)[0];
}

Values unique(OnnxNode& node) {
  Builder& builder = node.builder();
  const auto [x, axis] = input_and_axis(node);
  const int64_t count = x.shape()[axis];
  const int64_t width = count == 0 ? 1 : int64_t{element_count(x.shape())} / count;
  const Value keys = reshape(sort_keys(move_axis(x, axis, 0)), {count, width});
  const Value order = order_of_rows(keys);
  const Value sorted = take(keys, 0, order);
  const Value differs = cast(!equal(sorted, slice(sorted, 0, -1, count)), DType::uint8);
  const Value is_new = cast(flattened(reduce(ScalarOp::max, differs, {1})), DType::boolean);
  const Value starts_group = is_new | equal(iota(builder, count), 0);

  const Value starts = true_positions(node, starts_group, {order, starts_group});
  const Extent groups = starts.shape()[0];
  Value firsts = take(order, 0, starts);
  Value sizes = slice(starts, 0, 1, groups, 1, static_cast<double>(count)) - starts;
  const Value sorted_groups = prefix(ScalarOp::add, cast(starts_group, DType::int64), 0) - 1;
  Value group_of = scatter_along(order, 0, order, sorted_groups);
  if (!node.flag("sorted", true)) {
    const Value by_appearance = argsort(firsts, 0);
    firsts = take(firsts, 0, by_appearance);
    sizes = take(sizes, 0, by_appearance);
    group_of = take(argsort(by_appearance, 0), 0, group_of);
  }
  return {take(x, axis, firsts), firsts, group_of, sizes};
}

std::optional<Value> optional_scalar(OnnxNode& node, size_t position, DType dtype) {
  const std::optional<Value> given = node.optional_input(position);
  if (!given || element_count(given->shape()) == 0) return std::nullopt;
  return as_scalar(expect_dtype(*given, dtype));
}

Suppression suppression_of(OnnxNode& node, Value scores) {
  const Value most =
      optional_scalar(node, 2, DType::int64).value_or(full(node.builder(), {DType::int64, {}}, 0));
  const Extent count = scores.shape()[2];
  return {node.flag("center_point_box"), most,
          node.shape_values().constant_of(most)
              ? std::clamp<Extent>(node.integer_of(most), 0, count)
              : count,
          optional_scalar(node, 3, DType::float32).value_or(scalar(scores, 0)),
          optional_scalar(node, 4, DType::float32)};
}

Value non_max_suppression(OnnxNode& node) {
  const Value boxes = expect_dtype(node.input(0), DType::float32);
  const Value scores = expect_dtype(node.input(1), DType::float32);
  const Extents shape = expect_rank(scores, 3, 3).shape();
  expect_shape(boxes, {shape[0], shape[2], 4});
  const Value chosen = choose_boxes(boxes, scores, suppression_of(node, scores));
  const Value positions = true_positions(node, less(-1, chosen), {chosen});
  const Value places = transpose(coordinates_of(positions, chosen.shape()), {1, 0});
  const Value numbers = cast(take(flattened(chosen), 0, unsqueeze(positions, 1)), DType::int64);
  return select(equal(iota(node.builder(), 3), 2), numbers, places);
}

}  // namespace

OperatorTable selection_operators() {
  return {
      {"Compress", compress},
      {"NonMaxSuppression",
       {non_max_suppression,
        "A score must be above `score_threshold`, not equal to it. Of equal scores, the first box "
        "wins."}},
      {"NonZero", non_zero},
      {"TopK", {top_k, "NaN is the largest number. The result is always sorted."}},
      {"Unique", {unique, "All NaNs are one value, which is the largest. -0 equals 0."}},
  };
}

}  // namespace veritune::onnx
