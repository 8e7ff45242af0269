// The operators that run a sliding window backwards: each position adds a block to an image.
// Their windows are those of the forward direction, so `input` is the image that they make.
#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/products.h"
#include "support/arithmetic.h"

namespace veritune::onnx {
namespace {

/// Cuts an image's axis into cells of one stride: element `phase` of cell `cell` takes tap
/// `back * stride + phase` of the block at `cell - back`. Unlike a division, that is affine.
struct Cells {
  Extent first;
  Extent count;
};

Cells cells_of(const WindowAxis& axis) {
  const Extent first = axis.pad_before / axis.stride;
  return {first, ceil_div(axis.pad_before + axis.input, axis.stride) - first};
}

/// What is left to do for an axis once its cells are summed: to lay them side by side.
WindowAxis tiled(WindowAxis axis) {
  axis.output = cells_of(axis).count;
  axis.pad_before = axis.pad_before % axis.stride;
  axis.size = axis.stride;
  axis.dilation = 1;
  return axis;
}

/// Puts `dilation - 1` zeros after each element.
Value dilate(Value x, size_t axis, int64_t dilation) {
  if (dilation == 1) return x;
  Extents shape = x.shape();
  shape[axis] *= dilation;
  return reshape(slice(unsqueeze(x, axis + 1), axis + 1, 0, dilation), shape);
}

/// Sums the blocks [batch, position, tap, position, tap, ..., channel...] into cells, and updates
/// the window.
Value sum_cells(Value blocks, std::vector<WindowAxis>& window) {
  const size_t rank = blocks.rank();
  Extents shape = blocks.shape();
  Reduce sum{ScalarOp::add, {}, identity_access(rank)};
  size_t place = 1;
  for (WindowAxis& axis : window) {
    if (axis.size != axis.stride || axis.dilation != 1) {
      blocks = dilate(blocks, place + 1, axis.dilation);
      const Affine back = Affine::variable(rank + sum.extents.size());
      sum.extents.push_back(ceil_div(axis.reach(), axis.stride));
      sum.access[place] += Affine(cells_of(axis).first) - back;
      sum.access[place + 1] += back * axis.stride;
      axis = tiled(axis);
      shape[place] = axis.output;
      shape[place + 1] = axis.size;
    }
    place += 2;
  }
  return sum.extents.empty() ? blocks : reduce(sum, blocks, shape);
}

/// The image [batch, channels, spatial...] that the blocks add up to. Until the end the channels
/// are last, so that every step moves them as vectors.
Value overlap_add(Value blocks, int64_t channels, std::vector<WindowAxis> window) {
  const Value cells = sum_cells(blocks, window);
  Extents padded{cells.shape()[0]};
  Extents shape = padded;
  Access access = identity_access(2 + window.size());
  for (const WindowAxis& axis : window) {
    access[shape.size()] += axis.pad_before;
    padded.push_back(axis.output * axis.stride);
    shape.push_back(axis.input);
  }
  Value image = reshape(cells, concatenate(padded, {channels}));
  if (shape != padded || access != identity_access(access.size())) {
    image = view(image, concatenate(shape, {channels}), access);
  }
  return move_axis(image, shape.size(), 1);
}

std::vector<WindowAxis> transposed_window(OnnxNode& node, Value x, const Extents& taps) {
  std::vector<WindowAxis> window = read_window_steps(node, x, taps);
  const std::string mode = padding_mode(node);
  const bool same = mode.starts_with("SAME");
  const Extents extra = read_list(node, "output_padding", taps.size(), 0);
  const bool is_sized = node.attribute<Shape>("output_shape").has_value();
  const Extents sizes = read_list(node, "output_shape", taps.size(), 0);
  const bool extra_goes_after = same ? mode == "SAME_UPPER" : node.opset() < 11;
  for (size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    axis.output = axis.input;
    const Extent whole = (axis.output - 1) * axis.stride + axis.reach() + extra[i];
    axis.input = whole - axis.pad_before - axis.pad_after;
    if (is_sized || same) {
      axis.input = is_sized ? sizes[i] : axis.output * axis.stride;
      axis.share_padding(whole - axis.input, extra_goes_after);
    }
    require_in_range("the output's extent, unpadded and padded,", {axis.input, whole}, 0);
  }
  return window;
}

/// The blocks [batch, position, tap, ..., group, filter]. Where every phase of an axis has the same
/// number of taps, the contraction sums its cells too, and the window is updated.
Value weighted_blocks(Value x, Value weight, int64_t groups, bool may_read_padding,
                      std::vector<WindowAxis>& window) {
  const Extents filters = weight.shape();
  const int64_t channels = filters[0] / groups;
  const size_t rank = 3 + 2 * window.size();
  Extents shape{x.shape()[0]};
  const Affine group = groups == 1 ? 0 : Affine::variable(rank - 2);
  Contraction product{
      {}, {Affine::variable(0), group * channels}, {group * channels, Affine::variable(rank - 1)}};
  for (WindowAxis& axis : window) {
    Affine position = Affine::variable(shape.size());
    Affine tap = Affine::variable(shape.size() + 1);
    const bool is_even = axis.stride == 1 || (axis.dilation == 1 && axis.size % axis.stride == 0);
    if (may_read_padding && is_even && axis.size > axis.stride) {
      const Affine back = Affine::variable(rank + product.extents.size());
      product.extents.push_back(axis.size / axis.stride);
      position += Affine(cells_of(axis).first) - back * axis.dilation;
      tap += back * axis.stride;
      axis = tiled(axis);
    }
    product.left.push_back(position);
    product.right.push_back(tap);
    shape.insert(shape.end(), {axis.output, axis.size});
  }
  const Affine channel = Affine::variable(rank + product.extents.size());
  product.extents.push_back(channels);
  product.left[1] += channel;
  product.right[0] += channel;
  return contract(product, x, weight, concatenate(shape, {groups, filters[1]}));
}

Value conv_transpose(OnnxNode& node) {
  const Value x = node.input(0);
  const Value weight = node.input(1);
  std::vector<WindowAxis> window = transposed_window(node, x, taps_of(node, x, weight));
  const Extents filters = weight.shape();
  const int64_t groups = node.integer("group", 1);
  if (groups < 1 || groups > max_elements || filters[0] % groups != 0) {
    throw InputError("{} channels cannot form {} groups", filters[0], groups);
  }
  if (filters[0] != x.shape()[1]) {
    throw InputError("weight has {} input channels, {} has {}", filters[0], label_of(x),
                     x.shape()[1]);
  }
  // The operator itself multiplies no padding, so that must give zeros.
  const std::optional<Tensor> known = node.shape_values().constant_of(weight);
  const Value blocks = weighted_blocks(x, weight, groups, known && all_finite(*known), window);
  const Value y = overlap_add(blocks, groups * filters[1], window);
  const std::optional<Value> bias = node.optional_input(2);
  return bias ? y + per_channel(*bias, y) : y;
}

Value col2im(OnnxNode& node) {
  const Value columns = node.input(0);
  const Extents given = columns.shape();
  const Extents sizes = node.integers_of(node.input(1));
  const Extents taps = node.integers_of(node.input(2));
  const Value image = full(node.builder(), {DType::uint8, concatenate({1, 1}, sizes)}, 0);
  const std::vector<WindowAxis> window = read_window(node, image, taps, false);
  const Extents positions = output_extents(window);
  validate_shape(concatenate(taps, positions));
  if (given.size() != 3 || given[1] % element_count(taps) != 0 ||
      given[2] != element_count(positions)) {
    throw InputError("{} of shape {} is not {} blocks of {}", label_of(columns), to_string(given),
                     to_string(positions), to_string(taps));
  }
  const int64_t channels = given[1] / element_count(taps);
  std::vector<size_t> order{0};
  for (size_t i = 0; i < taps.size(); ++i) order.insert(order.end(), {2 + taps.size() + i, 2 + i});
  order.push_back(1);
  const Value terms = columns.dtype() == DType::boolean ? cast(columns, DType::int32) : columns;
  const Value blocks =
      reshape(terms, concatenate({given[0], channels}, concatenate(taps, positions)));
  return cast(overlap_add(transpose(blocks, order), channels, window), columns.dtype());
}

}  // namespace

OperatorTable conv_transpose_operators() {
  return {
      {"Col2Im", col2im},
      {"ConvTranspose",
       {in_float32(conv_transpose),
        "An output larger than the blocks cover is extended at its end. Before opset 11 the "
        "formula for SAME padding contradicts the description of `auto_pad`, which is followed."}},
  };
}

}  // namespace veritune::onnx
