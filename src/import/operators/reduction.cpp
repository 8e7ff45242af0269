// Reductions over whole axes, and Softmax.
#include <algorithm>

#include "import/operators.h"

namespace veritune::onnx {
namespace {

using Axes = std::vector<size_t>;
using Reduction = Value (*)(Value, const Axes&);

template <Function Combiner>
Value combine(Value x, const Axes& axes) {
  return reduce(Combiner, x, axes);
}

Value mean(Value x, const Axes& axes) {
  const Value sum = reduce(Function::add, x, axes);
  return sum / static_cast<double>(element_count(reduced_extents(sum.node())));
}

Axes axes_from(size_t first, size_t rank) {
  Axes axes;
  for (size_t axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

/// Opset `AxesSince` turned the axes into an input.
template <Reduction Reduced, int64_t AxesSince = 18>
Value reduce_axes(OnnxNode& node) {
  const Value x = node.input(0);
  const bool keeps_axes = node.flag("keepdims", true);
  const bool none_means_none = node.opset() >= AxesSince && node.flag("noop_with_empty_axes");
  Axes axes = resolve_axes(node.integers("axes", AxesSince, 1).value_or(Shape()), x.rank());
  if (axes.empty() && none_means_none) return x;
  if (axes.empty()) axes = axes_from(0, x.rank());
  std::ranges::sort(axes);
  const Value result = Reduced(x, axes);
  Shape shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (keeps_axes || !std::ranges::binary_search(axes, axis)) {
      shape.push_back(result.shape()[axis]);
    }
  }
  return reshape(result, shape);
}

template <Reduction Reduced>
Value global_pool(OnnxNode& node) {
  const Value x = node.input(0);
  if (x.rank() < 2) throw InputError("{} has no channel axis", label_of(x));
  return Reduced(x, axes_from(2, x.rank()));
}

/// Before opset 13 it normalised over all axes from `axis` on.
Value softmax(OnnxNode& node) {
  const Value x = node.input(0);
  const bool is_old = node.opset() < 13;
  const size_t axis = resolve_axis(node.integer("axis", is_old ? 1 : -1), x.rank());
  const Axes axes = axes_from(axis, is_old ? x.rank() : axis + 1);
  const Value powers = exp(x - reduce(Function::max, x, axes));
  return powers / reduce(Function::add, powers, axes);
}

}  // namespace

OperatorTable reduction_operators() {
  return {
      {"GlobalAveragePool", global_pool<mean>},
      {"GlobalMaxPool", global_pool<combine<Function::max>>},
      {"ReduceMax", reduce_axes<combine<Function::max>>},
      {"ReduceMean", reduce_axes<mean>},
      {"ReduceMin", reduce_axes<combine<Function::min>>},
      {"ReduceSum", reduce_axes<combine<Function::add>, 13>},
      {"Softmax", softmax},
  };
}

}  // namespace veritune::onnx
