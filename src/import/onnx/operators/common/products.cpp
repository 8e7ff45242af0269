#include "import/onnx/operators/common/products.h"

namespace veritune::onnx {
namespace {

/// Packing turns a weight anyway, and one that is also a table of embeddings then stays one tensor.
bool is_transposed_weight(Value matrix) {
  const auto* view = matrix.node().as<View>();
  if (view == nullptr || matrix.rank() != 2 || !matrix.operand(0).node().is<Constant>()) {
    return false;
  }
  return view->access == Access{Affine::variable(1), Affine::variable(0)} &&
         matrix.operand(0).shape() == Extents{matrix.shape()[1], matrix.shape()[0]};
}

Value matrix_product(Value a, Value b, bool a_transposed, bool b_transposed) {
  const auto batch_of = [](const Extents& shape) {
    return Extents(shape.begin(), shape.end() - 2);
  };
  const auto extent = [](Value matrix, bool last) { return matrix.shape().end()[last ? -1 : -2]; };
  const Extent terms = extent(a, !a_transposed);
  if (terms != extent(b, b_transposed)) {
    throw InputError("cannot multiply {} of shape {} by {} of shape {}", label_of(a),
                     to_string(a.shape()), label_of(b), to_string(b.shape()));
  }
  const Extents batch = broadcast_shapes(batch_of(a.shape()), batch_of(b.shape()));
  const Affine row = Affine::variable(batch.size());
  const Affine column = Affine::variable(batch.size() + 1);
  const Affine term = Affine::variable(batch.size() + 2);
  const auto access = [&](Value matrix, const Affine& first, const Affine& second, bool swapped) {
    Access indices;
    const Extents own = batch_of(matrix.shape());
    for (size_t i = 0; i < own.size(); ++i) {
      indices.push_back(own[i].is(1) ? 0 : Affine::variable(batch.size() - own.size() + i));
    }
    indices.push_back(swapped ? second : first);
    indices.push_back(swapped ? first : second);
    return indices;
  };
  return contract(
      Contraction{
          {terms}, access(a, row, term, a_transposed), access(b, term, column, b_transposed)},
      a, b, concatenate(batch, {extent(a, a_transposed), extent(b, !b_transposed)}));
}

}  // namespace

Value matmul(Value a, Value b, bool a_transposed, bool b_transposed) {
  if (a.rank() == 0 || b.rank() == 0) throw InputError("an operand is a scalar");
  if (is_transposed_weight(b)) return matmul(a, b.operand(0), a_transposed, !b_transposed);
  const Value left = a.rank() == 1 ? reshape(a, {1, a.shape()[0]}) : a;
  const Value right = b.rank() == 1 ? reshape(b, {b.shape()[0], 1}) : b;
  const Value product =
      matrix_product(left, right, a_transposed && a.rank() > 1, b_transposed && b.rank() > 1);
  Extents shape = product.shape();
  if (a.rank() == 1) shape.erase(shape.end() - 2);
  if (b.rank() == 1) shape.pop_back();
  return reshape(product, shape);
}

Value per_channel(Value vector, Value x) {
  if (x.rank() < 2 || !agree(vector.shape(), {x.shape()[1]})) {
    throw InputError("{} has shape {}, but needs one value for each channel of {}",
                     label_of(vector), to_string(vector.shape()), to_string(x.shape()));
  }
  Extents shape(x.rank(), 1);
  shape[1] = x.shape()[1];
  return reshape(vector, shape);
}

Shape taps_of(OnnxNode& node, Value x, Value weight) {
  const Extents filters = weight.shape();
  if (x.rank() < 3 || weight.rank() != x.rank()) {
    throw InputError("weight has shape {}, {} has shape {}", to_string(filters), label_of(x),
                     to_string(x.shape()));
  }
  Shape taps = spatial_shape(weight);
  if (const Shape stated = node.attribute<Shape>("kernel_shape").value_or(taps); stated != taps) {
    throw InputError("kernel_shape is {}, but weight has shape {}", to_string(stated),
                     to_string(filters));
  }
  return taps;
}

std::vector<WindowAxis> convolution_window(OnnxNode& node, Value x, Value weight) {
  const Extents taps = taps_of(node, x, weight);
  const int64_t groups = node.integer("group", 1);
  if (groups < 1 || groups > max_elements || weight.shape()[0] % groups != 0) {
    throw InputError("{} filters cannot form {} groups", weight.shape()[0], groups);
  }
  if (weight.shape()[1] * groups != x.shape()[1]) {
    throw InputError("weight has {} input channels, {} has {}", weight.shape()[1] * groups,
                     label_of(x), x.shape()[1]);
  }
  return read_window(node, x, taps, false);
}

Value convolve(Value x, Value weight, int64_t groups, const std::vector<WindowAxis>& window) {
  const Extents filters = weight.shape();
  const Extents taps = spatial_shape(weight);

  // The result is [n, group, filter in group, spatial...], less a channel axis of extent 1.
  Extents channels{groups, filters[0] / groups};
  Affine group = Affine::variable(1);
  Access filter{Affine::variable(1), Affine::variable(2)};
  if (groups == 1 || groups == filters[0]) {
    channels = {filters[0]};
    filter.pop_back();
    if (groups == 1) group = 0;
  }
  Extents spatial;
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

  const Extents batch{x.shape()[0]};
  const Value grouped = reshape(weight, concatenate(channels, concatenate({filters[1]}, taps)));
  const Value sums =
      contract(product, x, grouped, concatenate(concatenate(batch, channels), spatial));
  return reshape(sums, concatenate(concatenate(batch, {filters[0]}), spatial));
}

}  // namespace veritune::onnx
