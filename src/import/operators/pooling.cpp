#include <utility>

#include "import/operators.h"
#include "import/operators/window.h"

namespace veritune::onnx {
namespace {

std::vector<WindowAxis> pooling_window(OnnxNode& node) {
  return read_window(node, node.input(0), node.required<Shape>("kernel_shape"),
                     node.flag("ceil_mode"));
}

Value pool(Function combiner, Value x, const std::vector<WindowAxis>& window) {
  Shape shape = x.shape();
  Reduce reduction{combiner, {}, identity_access(shape.size())};
  for (size_t i = 0; i < window.size(); ++i) {
    shape[2 + i] = window[i].output;
    reduction.extents.push_back(window[i].size);
    reduction.access[2 + i] =
        window[i].index(Affine::variable(2 + i), Affine::variable(shape.size() + i));
  }
  return x.builder->add(reduction, {x}, {x.dtype(), shape});
}

/// How many taps of each window count: a scalar if that is all of them everywhere.
Value divisor(Value x, std::vector<WindowAxis> window, bool padding_counts) {
  Shape counted{1, 1};
  int64_t taps = 1;
  bool all_count = true;
  for (WindowAxis& axis : window) {
    if (padding_counts) axis.input += std::exchange(axis.pad_before, 0) + axis.pad_after;
    const int64_t last = axis.index(axis.output - 1, axis.size - 1).constant();
    all_count = all_count && axis.pad_before == 0 && last < axis.input;
    counted.push_back(axis.input);
    taps *= axis.size;
  }
  if (all_count) return scalar(x, static_cast<double>(taps));
  return pool(Function::add, view(scalar(x, 1), counted, {}), window);
}

Value max_pool(OnnxNode& node) {
  node.ignore("storage_order");
  return pool(Function::max, node.input(0), pooling_window(node));
}

Value average_pool(OnnxNode& node) {
  const std::vector<WindowAxis> window = pooling_window(node);
  const Value sums = pool(Function::add, node.input(0), window);
  return sums / divisor(sums, window, node.flag("count_include_pad"));
}

}  // namespace

OperatorTable pooling_operators() {
  return {{"AveragePool", average_pool}, {"MaxPool", max_pool}};
}

}  // namespace veritune::onnx
