// Reductions over whole axes, running totals, and Softmax and its kin.
#include <algorithm>
#include <bit>

#include "graph/control.h"
#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/activations.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/statistics.h"

namespace veritune::onnx {
namespace {

using Reduction = Value (*)(Value, const Axes&);

template <ScalarOp Combiner>
Value combined(Value x, const Axes& axes) {
  return combine(Combiner, x, axes);
}

/// Quotients and remainders are summed apart, since the sum of the integers may not fit.
Value any_mean(Value x, const Axes& axes) {
  if (!is_integer(x.dtype())) return mean(x, axes);
  const Value terms = cast(x, integer_dtype(8, kind_of(x.dtype()) == 'i'));
  const Value count = Operand(count_terms(x, axes)).beside(terms);
  const Value rests = combine(ScalarOp::add, apply(ScalarOp::rem, terms, count), axes);
  const Value whole = combine(ScalarOp::add, terms / count, axes) + rests / count;
  const Value rest = apply(ScalarOp::rem, rests, count);
  const Value lowered = where(less(0, whole) & less(rest, 0), whole - 1, whole);
  return cast(where(less(whole, 0) & less(0, rest), whole + 1, lowered), x.dtype());
}

Value sum_of_sizes(Value x, const Axes& axes) {
  return lp_norm(x, axes, 1);
}

Value sum_of_squares(Value x, const Axes& axes) {
  return combine(ScalarOp::add, x * x, axes);
}

/// Integers are not scaled: the root of a square has to be exact before it is truncated.
Value euclidean_norm(Value x, const Axes& axes) {
  if (is_float(x.dtype())) return lp_norm(x, axes, 2);
  return cast(sqrt(sum_of_squares(cast(x, DType::float64), axes)), x.dtype());
}

Value integers_as_float64(Value x) {
  return is_integer(x.dtype()) ? cast(x, DType::float64) : x;
}

Value log_sum(Value x, const Axes& axes) {
  return cast(log(combine(ScalarOp::add, integers_as_float64(x), axes)), x.dtype());
}

Value log_sum_exp(Value x, const Axes& axes) {
  const Value terms = integers_as_float64(x);
  const Value largest = combine(ScalarOp::max, terms, axes);
  const Value shift = where(is_finite(largest), largest, 0);
  return cast(log_sum(exp(terms - shift), axes) + shift, x.dtype());
}

Value as_keepdims_says(OnnxNode& node, Value reduced, const Axes& axes) {
  if (node.flag("keepdims", true)) return reduced;
  Extents shape;
  for (size_t axis = 0; axis < reduced.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) shape.push_back(reduced.shape()[axis]);
  }
  return reshape(reduced, shape);
}

/// Opset `axes_since` turned the axes into an input.
Build reduce_axes(Reduction reduction, int64_t axes_since = 18) {
  return in_float32([=](OnnxNode& node) {
    const Value x = node.input(0);
    const bool none_means_none = node.opset() >= axes_since && node.flag("noop_with_empty_axes");
    Axes axes = resolve_axes(node.integers("axes", axes_since, 1).value_or(Extents()), x.rank());
    if (axes.empty() && !none_means_none) axes = axes_from(0, x.rank());
    std::ranges::sort(axes);
    return as_keepdims_says(node, reduction(x, axes), axes);
  });
}

template <Reduction Reduced>
Value global_pool(OnnxNode& node) {
  const Value x = node.input(0);
  if (x.rank() < 2) throw InputError("{} has no channel axis", label_of(x));
  return Reduced(x, axes_from(2, x.rank()));
}

Value global_lp_pool(OnnxNode& node) {
  const Value x = expect_floats(expect_rank(node.input(0), 2));
  const int64_t p = node.integer("p", 2);
  require_in_range("p", {p}, 1);
  return lp_norm(x, axes_from(2, x.rank()), static_cast<double>(p));
}

Value positions_along(Value x, size_t axis) {
  return cast(iota(*x.builder, x.shape()[axis], axis, x.rank()), DType::int32);
}

/// Where the first or the last extreme is, as int32. A NaN is more extreme than any number.
Value position_of(ScalarOp extreme, Value x, size_t axis, bool is_last) {
  Value is_extreme = equal(x, reduce(extreme, x, {axis}));
  if (is_float(x.dtype())) is_extreme = is_extreme | apply(ScalarOp::is_nan, x);
  const ScalarOp pick = is_last ? ScalarOp::max : ScalarOp::min;
  return reduce(pick, where(is_extreme, positions_along(x, axis), identity_of(pick)), {axis});
}

template <ScalarOp Extreme>
Value arg_extreme(OnnxNode& node) {
  const Value x = widened(node.input(0));
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  if (x.shape()[axis] == 0) throw InputError("axis {} of {} is empty", axis, label_of(x));
  const bool is_last = node.opset() >= 12 && node.flag("select_last_index");
  return as_keepdims_says(node, cast(position_of(Extreme, x, axis, is_last), DType::int64), {axis});
}

/// The axes are neighbours.
Value hardmax(Value x, const Axes& axes) {
  const size_t axis = axes.front();
  Extents shape;
  for (size_t i = 0; i < x.rank(); ++i) {
    if (i <= axis || i > axes.back()) shape.push_back(x.shape()[i]);
  }
  shape[axis] = count_terms(x, axes);
  const Value rows = reshape(x, shape);
  const Value first = position_of(ScalarOp::max, rows, axis, false);
  return reshape(cast(equal(positions_along(rows, axis), first), x.dtype()), x.shape());
}

/// Before opset 13 these worked on all axes from `axis` on.
template <Reduction Normalized>
Value along_axis(OnnxNode& node) {
  const Value x = expect_floats(node.input(0));
  const bool is_old = node.opset() < 13;
  const size_t axis = resolve_axis(node.integer("axis", is_old ? 1 : -1), x.rank());
  return Normalized(x, axes_from(axis, is_old ? x.rank() : axis + 1));
}

template <ScalarOp Combiner>
Value cumulative(OnnxNode& node) {
  const Value x = node.input(0);
  const size_t axis = resolve_axis(node.integer_of(node.input(1)), x.rank());
  const Extent extent = x.shape()[axis];
  const int64_t step = node.flag("reverse") ? -1 : 1;
  const Extent first = step > 0 ? Extent(0) : extent - 1;
  const Extent start = node.flag("exclusive") ? first - step : first;
  const Value terms = slice(x, axis, start, extent, step, identity_of(Combiner));
  return slice(prefix(Combiner, terms, axis), axis, first, extent, step);
}

Value log_add_exp(Value a, Value b) {
  const Value gap = where(equal(a, b), 0, abs(a - b));
  return max(a, b) + apply(ScalarOp::log1p, exp(-gap));
}

/// No one shift suits every prefix, so each trip doubles the span that an element has summed.
Value log_cumulative_sum_exp(OnnxNode& node) {
  const Value x = expect_floats(node.input(0));
  const size_t axis = resolve_axis(node.integer("axis", 0), x.rank());
  const int64_t extent = x.shape()[axis];
  if (extent <= 1) return x;
  const Value positions = iota(node.builder(), extent, axis, x.rank());
  const Body double_span = [&](Value trip, const std::vector<Value>& sums) {
    const Value earlier = positions - apply(ScalarOp::shift_left, scalar(trip, 1), trip);
    const Value before = where(less(earlier, 0), -infinity, gather_along(sums[0], axis, earlier));
    return std::vector{log_add_exp(before, sums[0])};
  };
  const int64_t trips = std::bit_width(static_cast<uint64_t>(extent - 1));
  return repeat(node.builder(), trips, {x}, double_span).front();
}

}  // namespace

OperatorTable reduction_operators() {
  constexpr std::string_view nan_wins = "A NaN is more extreme than any number, as in NumPy.";
  constexpr std::string_view via_float64 = "Integers are computed in float64, and truncated.";
  return {
      {"ArgMax", {arg_extreme<ScalarOp::max>, nan_wins}},
      {"ArgMin", {arg_extreme<ScalarOp::min>, nan_wins}},
      {"CumProd", cumulative<ScalarOp::mul>},
      {"CumSum", cumulative<ScalarOp::add>},
      {"GlobalAveragePool", in_float32(global_pool<any_mean>)},
      {"GlobalLpPool", in_float32(global_lp_pool)},
      {"GlobalMaxPool", global_pool<combined<ScalarOp::max>>},
      {"Hardmax", {in_float32(along_axis<hardmax>), nan_wins}},
      {"LogCumSumExp", in_float32(log_cumulative_sum_exp)},
      {"LogSoftmax", in_float32(along_axis<log_softmax>)},
      {"ReduceL1", reduce_axes(sum_of_sizes)},
      {"ReduceL2", {reduce_axes(euclidean_norm), via_float64}},
      {"ReduceLogSum", {reduce_axes(log_sum), via_float64}},
      {"ReduceLogSumExp", {reduce_axes(log_sum_exp), via_float64}},
      {"ReduceMax", reduce_axes(combined<ScalarOp::max>)},
      {"ReduceMean", {reduce_axes(any_mean), "The mean of integers is exact, and truncated."}},
      {"ReduceMin", reduce_axes(combined<ScalarOp::min>)},
      {"ReduceProd", reduce_axes(combined<ScalarOp::mul>)},
      {"ReduceSum", reduce_axes(combined<ScalarOp::add>, 13)},
      {"ReduceSumSquare", reduce_axes(sum_of_squares)},
      {"Softmax", in_float32(along_axis<softmax>)},
  };
}

}  // namespace veritune::onnx
