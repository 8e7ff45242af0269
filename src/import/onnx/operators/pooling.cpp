#include <utility>

#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/statistics.h"
#include "import/onnx/operators/common/window.h"

namespace veritune::onnx {
namespace {

std::vector<WindowAxis> pooling_window(OnnxNode& node) {
  return read_window(node, node.input(0), node.required<Shape>("kernel_shape"),
                     node.flag("ceil_mode"));
}

Value pool(ScalarOp combiner, Value x, const std::vector<WindowAxis>& window) {
  Extents shape = x.shape();
  Reduce reduction{combiner, {}, identity_access(shape.size())};
  for (size_t i = 0; i < window.size(); ++i) {
    shape[2 + i] = window[i].output;
    reduction.extents.push_back(window[i].size);
    reduction.access[2 + i] =
        window[i].index(Affine::variable(2 + i), Affine::variable(shape.size() + i));
  }
  return reduce(reduction, x, shape);
}

/// How many taps of each window count: a scalar if that is all of them everywhere.
Value divisor(Value x, std::vector<WindowAxis> window, bool padding_counts) {
  Extents counted{1, 1};
  int64_t taps = 1;
  bool all_count = true;
  for (WindowAxis& axis : window) {
    if (padding_counts) axis.input += std::exchange(axis.pad_before, 0) + axis.pad_after;
    const Extent last = axis.index(axis.output - 1, axis.size - 1).constant();
    all_count = all_count && axis.pad_before.is(0) && surely_at_most(last + 1, axis.input);
    counted.push_back(axis.input);
    taps *= axis.size;
  }
  if (all_count) return scalar(x, static_cast<double>(taps));
  return pool(ScalarOp::add, view(scalar(x, 1), counted, {}), window);
}

/// The elements of each window, as [n, c, position..., tap...].
Value unfold(Value x, const std::vector<WindowAxis>& window, double fill = 0) {
  const size_t rank = x.rank();
  Extents shape = x.shape();
  Access access = identity_access(rank);
  for (size_t i = 0; i < window.size(); ++i) {
    shape[2 + i] = window[i].output;
    shape.push_back(window[i].size);
    access[2 + i] = window[i].index(Affine::variable(2 + i), Affine::variable(rank + i));
  }
  return view(x, shape, access, fill);
}

/// Takes the taps' axes from a value that has been reduced over them.
Value drop_taps(Value reduced, const std::vector<WindowAxis>& window) {
  Extents shape = reduced.shape();
  shape.resize(2 + window.size());
  return reshape(reduced, shape);
}

/// The number that each element of a plane has in column-major order, listed in row-major order.
Value column_major_numbers(Builder& builder, const Extents& plane) {
  const int64_t size = element_count(plane);
  const Axes axes = axes_from(0, plane.size());
  const Value numbers = reshape(iota(builder, size), Extents(plane.rbegin(), plane.rend()));
  return reshape(transpose(numbers, Axes(axes.rbegin(), axes.rend())), {size});
}

/// The position in all of `x` of the first largest element of each window.
Value places_of_maxima(Value largest, Value x, const std::vector<WindowAxis>& window,
                       bool is_column_major) {
  Builder& builder = *x.builder;
  const Extents plane = spatial_shape(x);
  const auto size = static_cast<double>(element_count(plane));
  const Value numbers = cast(iota(builder, element_count(plane)), DType::int32);
  const Value places = unfold(reshape(numbers, with_rank(plane, x.rank())), window, size);
  const Value taps = unfold(x, window);
  Value wins =
      equal(taps, reshape(largest, concatenate(largest.shape(), Extents(plane.size(), 1))));
  if (is_float(x.dtype())) wins = wins | apply(ScalarOp::is_nan, taps);
  const Value least =
      reduce(ScalarOp::min, where(wins, places, size), axes_from(x.rank(), taps.rank()));
  const Value first = cast(drop_taps(least, window), DType::int64);

  const Value within =
      is_column_major ? take(column_major_numbers(builder, plane), 0, first) : first;
  const Extents planes = concatenate({x.shape()[0], x.shape()[1]}, Extents(plane.size(), 1));
  const Value position = reshape(iota(builder, element_count(planes)), planes) * size + within;
  return where(less(first, size), position, -1);
}

Results max_pool(OnnxNode& node) {
  const Value x = node.input(0);
  const std::vector<WindowAxis> window = pooling_window(node);
  const bool is_column_major = node.flag("storage_order");
  const Value largest = pool(ScalarOp::max, x, window);
  if (!node.wants_output(1)) return largest;
  return {largest, places_of_maxima(largest, x, window, is_column_major)};
}

Value average_pool(OnnxNode& node) {
  const std::vector<WindowAxis> window = pooling_window(node);
  const Value sums = pool(ScalarOp::add, expect_floats(node.input(0)), window);
  return sums / divisor(sums, window, node.flag("count_include_pad"));
}

Value lp_pool(OnnxNode& node) {
  const std::vector<WindowAxis> window = pooling_window(node);
  const auto p = static_cast<double>(node.integer("p", 2));
  if (p < 1) throw InputError("p is {}, but must be positive", p);
  const Value x = node.input(0);
  const Value taps = unfold(expect_floats(x), window);
  return drop_taps(lp_norm(taps, axes_from(x.rank(), taps.rank()), p), window);
}

Value max_unpool(OnnxNode& node) {
  const Value x = node.input(0);
  const Value indices = expect_shape(node.input(1), x.shape());
  Extents shape = x.shape();
  size_t position = 2;
  for (const WindowAxis& axis : read_window_steps(node, x, node.required<Shape>("kernel_shape"))) {
    shape[position++] =
        (axis.input - 1) * axis.stride + axis.reach() - axis.pad_before - axis.pad_after;
  }
  if (const std::optional<Value> given = node.optional_input(2)) shape = node.integers_of(*given);
  if (shape.size() != x.rank()) {
    throw InputError("output_shape {} must have {} values", to_string(shape), x.rank());
  }
  validate_shape(shape);

  // Overlapping windows name an element more than once, so each takes the last that names it.
  const int64_t count = element_count(x.shape());
  const int64_t size = element_count(shape);
  const Value places = checked_indices(reshape(indices, {count}), size, false);
  const Value none = full(node.builder(), {DType::int64, {size}}, -1);
  const Value sources = scatter_along(none, 0, places, iota(node.builder(), count), ScalarOp::max);
  return reshape(take(reshape(x, {count}), 0, sources), shape);
}

}  // namespace

OperatorTable pooling_operators() {
  return {
      {"AveragePool",
       {in_float32(average_pool),
        "`count_include_pad` counts the padding, but not what `ceil_mode` adds beyond it."}},
      {"LpPool", in_float32(lp_pool)},
      {"MaxPool",
       {max_pool,
        "The index is that of the first largest element, or of the first NaN. A window that lies "
        "wholly in the padding gives the lowest value and the index -1. With `auto_pad`, "
        "`ceil_mode` adds no window."}},
      {"MaxUnpool", {max_unpool, "Of elements with the same index, the last is kept."}},
  };
}

}  // namespace veritune::onnx
