// Operators that read and write elements at given indices.
#include <algorithm>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/statistics.h"

namespace veritune::onnx {
namespace {

/// The extents of the axes from `first` up to `last`.
Extents part_of(const Extents& shape, size_t first, size_t last = max_rank) {
  return {shape.begin() + static_cast<ptrdiff_t>(first),
          shape.begin() + static_cast<ptrdiff_t>(std::min(last, shape.size()))};
}

/// Indices that are constant, as positions. They take the `extents` in turn.
std::optional<Extents> known_positions(OnnxNode& node, Value indices, const Extents& extents) {
  const std::optional<Tensor> known = node.shape_values().constant_of(expect_integers(indices));
  if (!known) return std::nullopt;
  Extents positions = OpenTensor{*known}.extents();
  for (size_t i = 0; i < positions.size(); ++i) {
    const Extent extent = extents[i % extents.size()];
    if (positions[i] < -extent || positions[i] >= extent) {
      throw InputError("index {} is out of range for an extent of {}", positions[i], extent);
    }
    if (positions[i] < 0) positions[i] += extent;
  }
  return positions;
}

/// Checked, and counted from the front. Several extents are those of a last axis of tuples.
Value positions_of(OnnxNode& node, Value indices, const Extents& extents) {
  if (const std::optional<Extents> known =
          known_positions(node, expect_indices(indices), extents)) {
    return lengths(node.builder(), *known, indices.shape());
  }
  if (extents.size() == 1) return checked_indices(indices, extents[0]);
  const Value given = cast(indices, DType::int64);
  const Value limits = lengths(node.builder(), extents, {std::ssize(extents)});
  const Value positions = where(less(given, 0), given + limits, given);
  require_all(less(-1, positions) & less(positions, limits), given,
              "index {} is out of range for its axis" +
                  (extents.is_open() ? "" : " of " + to_string(extents)));
  return positions;
}

/// The row-major position in `extents` of each tuple along the last axis, which is kept.
Value flat_positions(OnnxNode& node, Value tuples, const Extents& extents) {
  const Value positions = positions_of(node, tuples, extents);
  if (extents.size() == 1) return positions;
  const Value strides = lengths(node.builder(), dense_strides(extents), {std::ssize(extents)});
  return reduce(ScalarOp::add, positions * strides, {tuples.rank() - 1});
}

/// The difference between neighbours, if there is just one.
std::optional<int64_t> even_step(const Extents& positions) {
  if (positions.empty()) return std::nullopt;
  const Extent step = positions.size() == 1 ? Extent(1) : positions[1] - positions[0];
  const auto breaks = [&](const Extent& a, const Extent& b) { return !step.is(b - a); };
  if (step.is_open() || std::ranges::adjacent_find(positions, breaks) != positions.end()) {
    return std::nullopt;
  }
  return step;
}

Value gather(OnnxNode& node) {
  const Value x = node.input(0);
  const Value indices = expect_indices(node.input(1));
  const Extents shape = x.shape();
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  const Extents result =
      concatenate(concatenate(part_of(shape, 0, axis), indices.shape()), part_of(shape, axis + 1));
  const Extents known = known_positions(node, indices, {shape[axis]}).value_or(Extents());
  if (const std::optional<int64_t> step = even_step(known)) {
    return reshape(slice(x, axis, known.front(), std::ssize(known), *step), result);
  }
  return take(x, axis, positions_of(node, indices, {shape[axis]}));
}

/// The axis that the indices count along. They may not outgrow `x` along any other.
size_t element_axis(OnnxNode& node, Value x, Value indices) {
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  expect_rank(indices, x.rank(), x.rank());
  for (size_t other = 0; other < x.rank(); ++other) {
    if (other != axis && indices.shape()[other] != x.shape()[other] &&
        indices.shape()[other] > x.shape()[other]) {
      throw InputError("indices of shape {} exceed the shape {} along axis {}",
                       to_string(indices.shape()), to_string(x.shape()), other);
    }
  }
  return axis;
}

/// Cut or padded at its ends to `shape`, except along `axis`.
Value fitted(Value x, Extents shape, size_t axis, double fill = 0) {
  shape[axis] = x.shape()[axis];
  return shape == x.shape() ? x : view(x, shape, identity_access(shape.size()), fill);
}

Value gather_elements(OnnxNode& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const size_t axis = element_axis(node, x, indices);
  const Value positions = positions_of(node, indices, {x.shape()[axis]});
  return gather_along(fitted(x, indices.shape(), axis), axis, positions);
}

/// The extents of `x` that the tuples index, from axis `first` on.
Extents indexed_extents(Value x, Value tuples, size_t first) {
  const auto length = static_cast<size_t>(expect_rank(tuples, first + 1).shape().back());
  if (first + length > x.rank()) {
    throw InputError("tuples of {} indices do not suit the shape {}", length, to_string(x.shape()));
  }
  return part_of(x.shape(), first, first + length);
}

Value gather_tuples(OnnxNode& node) {
  const Value x = node.input(0);
  const Value tuples = node.input(1);
  const int64_t batch_rank = node.opset() < 12 ? 0 : node.integer("batch_dims", 0);
  require_in_range("batch_dims", {batch_rank}, 0);
  const auto first = static_cast<size_t>(batch_rank);
  const Extents extents = indexed_extents(x, tuples, first);
  const Extents batch = part_of(x.shape(), 0, first);
  const Extents picks = part_of(tuples.shape(), first, tuples.rank() - 1);
  const Extents slices = part_of(x.shape(), first + extents.size());
  const Extents outer = concatenate(batch, picks);
  expect_shape(tuples, concatenate(outer, {std::ssize(extents)}));
  const Extent batches = element_count(batch);
  const Value rows = reshape(x, {batches, element_count(extents), element_count(slices)});
  const Value positions =
      reshape(flat_positions(node, tuples, extents), {batches, element_count(picks), 1});
  return reshape(gather_along(rows, 1, positions), concatenate(outer, slices));
}

/// A sum may overflow where the mean does not, so each term is divided before it is added.
Value scatter_mean(Value x, size_t axis, Value positions, Value updates) {
  if (x.dtype() == DType::boolean) throw InputError("bools have no mean");
  const DType working =
      is_float(x.dtype()) ? widened(x).dtype() : integer_dtype(8, kind_of(x.dtype()) == 'i');
  const Value own = cast(x, working);
  const Value others = cast(updates, working);
  const auto sum = [&](Value first, Value rest) {
    return scatter_along(first, axis, positions, rest, ScalarOp::add);
  };
  const auto ones = [&](Value like) { return full(*x.builder, {DType::int32, like.shape()}, 1); };
  const Value counts = cast(sum(ones(x), ones(updates)), working);
  const Value shares = max(gather_along(counts, axis, positions), 1);
  const Value quotients = sum(own / counts, others / shares);
  if (is_float(working)) {
    const Value plain = sum(own, others) / counts;
    return cast(select(is_finite(plain), plain, quotients), x.dtype());
  }
  const Value rests = sum(apply(ScalarOp::rem, own, counts), apply(ScalarOp::rem, others, shares));
  const Value whole = quotients + rests / counts;
  return cast(where(less(apply(ScalarOp::rem, rests, counts), 0), whole - 1, whole), x.dtype());
}

Value scatter_as_reduction_says(OnnxNode& node, Value x, size_t axis, Value positions,
                                Value updates) {
  expect_dtype(updates, x.dtype());
  if (node.opset() < 16) return scatter_along(x, axis, positions, updates);
  std::vector<std::string> names{"none", "add", "mul", "max", "min", "mean"};
  names.resize(node.opset() < 18 ? 3 : node.opset() < 29 ? 5 : 6);
  const std::string name = node.choice("reduction", names);
  if (name == "mean") return scatter_mean(x, axis, positions, updates);
  std::optional<ScalarOp> combiner = scalar_op_named(name);
  if (x.dtype() == DType::boolean && name == "add") combiner = ScalarOp::max;
  if (x.dtype() == DType::boolean && name == "mul") combiner = ScalarOp::min;
  return scatter_along(x, axis, positions, updates, combiner);
}

Value scatter_elements(OnnxNode& node) {
  const Value x = node.input(0);
  const Value indices = node.input(1);
  const Value updates = expect_shape(node.input(2), indices.shape());
  const size_t axis = element_axis(node, x, indices);
  const Value positions = positions_of(node, indices, {x.shape()[axis]});
  // Position -1 writes nothing.
  const Value padded = fitted(positions, x.shape(), axis, -1);
  return scatter_as_reduction_says(node, x, axis, padded, fitted(updates, x.shape(), axis));
}

Value scatter_tuples(OnnxNode& node) {
  const Value x = node.input(0);
  const Value tuples = node.input(1);
  const Extents extents = indexed_extents(x, tuples, 0);
  const Extents picks = part_of(tuples.shape(), 0, tuples.rank() - 1);
  const Extents slices = part_of(x.shape(), extents.size());
  const Value given = expect_shape(node.input(2), concatenate(picks, slices));
  const Value updates = reshape(given, {element_count(picks), element_count(slices)});
  const Value positions = reshape(flat_positions(node, tuples, extents), {element_count(picks), 1});
  const Value rows = reshape(x, {element_count(extents), element_count(slices)});
  return reshape(scatter_as_reduction_says(node, rows, 0, positions, updates), x.shape());
}

Value tensor_scatter(OnnxNode& node) {
  const Value cache = node.input(0);
  const Value updates = expect_rank(node.input(1), cache.rank(), cache.rank());
  const size_t axis = resolve_axis(node.integer("axis", -2), cache.rank());
  const bool is_circular = node.choice("mode", {"linear", "circular"}) == "circular";
  if (axis == 0) throw InputError("axis 0 is the batch, and cannot be the sequence");
  Extents shape = cache.shape();
  const int64_t room = shape[axis];
  const int64_t length = shape[axis] = std::min<Extent>(updates.shape()[axis], room);
  expect_shape(expect_dtype(updates, cache.dtype()), shape);
  const Value steps = iota(node.builder(), length, axis, shape.size());
  const std::optional<Value> given = node.optional_input(2);
  if (!given) return scatter_along(cache, axis, steps, updates);
  Extents spread(shape.size(), 1);
  spread[0] = shape[0];
  const Value starts =
      reshape(expect_shape(expect_dtype(*given, DType::int64), {shape[0]}), spread);
  if (is_circular) {
    const Value period = scalar(starts, static_cast<double>(room));
    const Value unwrapped = apply(ScalarOp::rem, starts, period) + period + steps;
    return scatter_along(cache, axis, apply(ScalarOp::rem, unwrapped, period), updates);
  }
  require_all(less(-1, starts) & less(starts, static_cast<double>(room - length + 1)), starts,
              fmt::format("{} elements do not fit at index {{}} of a cache of {}", length, room));
  return scatter_along(cache, axis, starts + steps, updates);
}

}  // namespace

OperatorTable gather_operators() {
  constexpr std::string_view duplicates =
      "Without a reduction, the last of several updates to one element wins, and is a hazard.";
  return {
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", gather_tuples},
      {"Scatter", {scatter_elements, duplicates}},
      {"ScatterElements", {scatter_elements, duplicates}},
      {"ScatterND", {scatter_tuples, duplicates}},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace veritune::onnx
