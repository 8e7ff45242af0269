// Convolution, matrix products, and BatchNormalization, which is linear at inference.
#include "import/operators.h"
#include "import/operators/window.h"

namespace veritune::onnx {
namespace {

/// A vector with one element per channel, shaped to broadcast over x[n, c, ...].
Value per_channel(Value vector, Value x) {
  if (x.rank() < 2 || vector.shape() != Shape{x.shape()[1]}) {
    throw InputError("{} has shape {}, but needs one value for each channel of {}",
                     label_of(vector), to_string(vector.shape()), to_string(x.shape()));
  }
  Shape shape(x.rank(), 1);
  shape[1] = x.shape()[1];
  return reshape(vector, shape);
}

void require_matching_channels(Value x, Value weight, int64_t groups) {
  if (x.rank() < 3 || weight.rank() != x.rank()) {
    throw InputError("weight has shape {}, {} has shape {}", to_string(weight.shape()), label_of(x),
                     to_string(x.shape()));
  }
  if (groups < 1 || groups > max_elements || weight.shape()[0] % groups != 0) {
    throw InputError("{} filters cannot form {} groups", weight.shape()[0], groups);
  }
  if (weight.shape()[1] * groups != x.shape()[1]) {
    throw InputError("weight has {} input channels, {} has {}", weight.shape()[1] * groups,
                     label_of(x), x.shape()[1]);
  }
}

Value conv(OnnxNode& node) {
  const Value x = node.input(0);
  const Value weight = node.input(1);
  const int64_t groups = node.integer("group", 1);
  require_matching_channels(x, weight, groups);
  const Shape filters = weight.shape();
  const Shape taps(filters.begin() + 2, filters.end());
  if (const Shape stated = node.attribute<Shape>("kernel_shape").value_or(taps); stated != taps) {
    throw InputError("kernel_shape is {}, but weight has shape {}", to_string(stated),
                     to_string(filters));
  }
  const std::vector<WindowAxis> window = read_window(node, x, taps, false);

  // The result is [n, group, filter in group, spatial...], less a channel axis of extent 1.
  Shape channels{groups, filters[0] / groups};
  Affine group = Affine::variable(1);
  Access filter{Affine::variable(1), Affine::variable(2)};
  if (groups == 1 || groups == filters[0]) {
    channels = {filters[0]};
    filter.pop_back();
    if (groups == 1) group = 0;
  }
  Shape spatial;
  const size_t first_spatial = 1 + channels.size();
  const size_t first_tap = first_spatial + taps.size();
  const Affine channel = Affine::variable(first_tap + taps.size());
  Contraction product{
      concatenate(taps, {filters[1]}), {Affine::variable(0), group * filters[1] + channel}, filter};
  product.right.push_back(channel);
  for (size_t i = 0; i < window.size(); ++i) {
    const Affine tap = Affine::variable(first_tap + i);
    product.left.push_back(window[i].index(Affine::variable(first_spatial + i), tap));
    product.right.push_back(tap);
    spatial.push_back(window[i].output);
  }

  const Shape batch{x.shape()[0]};
  const Value grouped = reshape(weight, concatenate(channels, concatenate({filters[1]}, taps)));
  const Value sums = node.builder().add(
      product, {x, grouped}, {x.dtype(), concatenate(concatenate(batch, channels), spatial)});
  const Value y = reshape(sums, concatenate(concatenate(batch, {filters[0]}), spatial));
  const std::optional<Value> bias = node.optional_input(2);
  return bias ? y + per_channel(*bias, y) : y;
}

/// [..., m, k] x [..., k, n], with broadcast batches; a transposed operand has its last two
/// swapped.
Value matrix_product(Value a, Value b, bool a_transposed, bool b_transposed) {
  const auto batch_of = [](const Shape& shape) { return Shape(shape.begin(), shape.end() - 2); };
  const auto extent = [](Value matrix, bool last) { return matrix.shape().end()[last ? -1 : -2]; };
  const int64_t terms = extent(a, !a_transposed);
  if (terms != extent(b, b_transposed)) {
    throw InputError("cannot multiply {} of shape {} by {} of shape {}", label_of(a),
                     to_string(a.shape()), label_of(b), to_string(b.shape()));
  }
  const Shape batch = broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  const Affine row = Affine::variable(batch.size());
  const Affine column = Affine::variable(batch.size() + 1);
  const Affine term = Affine::variable(batch.size() + 2);
  const auto access = [&](Value matrix, const Affine& first, const Affine& second, bool swapped) {
    Access indices;
    const Shape own = batch_of(matrix.shape());
    for (size_t i = 0; i < own.size(); ++i) {
      indices.push_back(own[i] == 1 ? 0 : Affine::variable(batch.size() - own.size() + i));
    }
    indices.push_back(swapped ? second : first);
    indices.push_back(swapped ? first : second);
    return indices;
  };
  return a.builder->add(
      Contraction{
          {terms}, access(a, row, term, a_transposed), access(b, term, column, b_transposed)},
      {a, b}, {a.dtype(), concatenate(batch, {extent(a, a_transposed), extent(b, !b_transposed)})});
}

/// Either operand may also be a vector, which loses its axis and is never transposed.
Value general_product(Value a, Value b, bool a_transposed = false, bool b_transposed = false) {
  if (a.rank() == 0 || b.rank() == 0) throw InputError("an operand is a scalar");
  const Value left = a.rank() == 1 ? reshape(a, {1, a.shape()[0]}) : a;
  const Value right = b.rank() == 1 ? reshape(b, {b.shape()[0], 1}) : b;
  const Value product =
      matrix_product(left, right, a_transposed && a.rank() > 1, b_transposed && b.rank() > 1);
  Shape shape = product.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return reshape(product, shape);
}

Value matmul(OnnxNode& node) {
  return general_product(node.input(0), node.input(1));
}

Value gemm(OnnxNode& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (b.rank() != 2 || a.rank() == 0 || (a.rank() != 2 && node.opset() < 29)) {
    throw InputError("the operands have shapes {} and {}, but must be matrices",
                     to_string(a.shape()), to_string(b.shape()));
  }
  const auto scaled = [](Value x, float factor) { return factor == 1 ? x : x * factor; };
  const Value product = scaled(general_product(a, b, node.flag("transA"), node.flag("transB")),
                               node.real("alpha", 1));
  const float beta = node.real("beta", 1);
  const std::optional<Value> addend = node.optional_input(2);
  if (!addend || beta == 0) return product;
  if (broadcast_shapes(product.shape(), addend->shape()) != product.shape()) {
    throw InputError("{} of shape {} does not broadcast to {}", label_of(*addend),
                     to_string(addend->shape()), to_string(product.shape()));
  }
  return product + scaled(*addend, beta);
}

Value batch_normalization(OnnxNode& node) {
  node.ignore("momentum");
  if (node.output_count() > 1 || (node.opset() >= 14 && node.flag("training_mode"))) {
    throw UnsupportedError("training mode is not supported");
  }
  if (node.opset() < 9 && !node.flag("spatial", true)) {
    throw UnsupportedError("spatial=0 is not supported");
  }
  const Value x = node.input(0);
  const auto statistic = [&](size_t position) { return per_channel(node.input(position), x); };
  const Value deviation = sqrt(statistic(4) + node.real("epsilon", 1e-5F));
  const Value factor = statistic(1) / deviation;
  const Value scaled = (x - statistic(3)) * factor;
  return scaled + statistic(2);
}

}  // namespace

OperatorTable linear_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"Conv", conv},
      {"Gemm", gemm},
      {"MatMul", matmul},
  };
}

}  // namespace veritune::onnx
