#include "import/onnx/operators/common/window.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace veritune::onnx {
namespace {

Extent count_positions(const WindowAxis& axis, bool ceil_mode) {
  const Extent room = axis.input + axis.pad_before + axis.pad_after - axis.reach();
  if (!ceil_mode) return floor_div(room, axis.stride) + 1;
  const Extent last = ceil_div(room, axis.stride);
  const bool starts_in_padding = last * axis.stride >= axis.input + axis.pad_before;
  return starts_in_padding ? last : last + 1;
}

}  // namespace

void WindowAxis::share_padding(Extent total, bool extra_goes_after) {
  total = std::max<Extent>(total, 0);
  pad_before = extra_goes_after ? total / 2 : total - total / 2;
  pad_after = total - pad_before;
}

Extents spatial_shape(Value x) {
  const Extents shape = x.shape();
  if (shape.size() < 3) {
    throw InputError("{} of shape {} has no spatial axis", label_of(x), to_string(shape));
  }
  return {shape.begin() + 2, shape.end()};
}

Extents output_extents(const std::vector<WindowAxis>& window) {
  Extents extents;
  for (const WindowAxis& axis : window) extents.push_back(axis.output);
  return extents;
}

Shape read_list(OnnxNode& node, const std::string& name, size_t count, int64_t least) {
  Shape values = node.attribute<Shape>(name).value_or(Shape(count, least));
  if (values.size() != count) {
    throw InputError("{} {} must have {} values", name, to_string(values), count);
  }
  require_in_range(name, values, least);
  return values;
}

std::string padding_mode(OnnxNode& node) {
  std::string mode = node.attribute<std::string>("auto_pad").value_or("");
  if (mode.empty() || mode == "NOTSET") return "NOTSET";
  if (mode != "SAME_UPPER" && mode != "SAME_LOWER" && mode != "VALID") {
    throw InputError("auto_pad {} is not a padding mode", quote(mode));
  }
  if (const Shape pads = node.attribute<Shape>("pads").value_or(Shape());
      pads != Shape(pads.size())) {
    throw InputError("it has both pads and auto_pad {}", mode);
  }
  return mode;
}

std::vector<WindowAxis> read_window_steps(OnnxNode& node, Value x, const Extents& sizes) {
  const size_t rank = sizes.size();
  if (rank == 0 || x.rank() != rank + 2) {
    throw InputError("a window of {} does not suit {} of shape {}", to_string(sizes), label_of(x),
                     to_string(x.shape()));
  }
  require_in_range("the window", sizes, 1);
  const Extents strides = read_list(node, "strides", rank, 1);
  const Extents dilations = read_list(node, "dilations", rank, 1);
  const Extents pads = read_list(node, "pads", 2 * rank, 0);
  std::vector<WindowAxis> window;
  for (size_t i = 0; i < rank; ++i) {
    window.push_back(
        {x.shape()[2 + i], sizes[i], strides[i], dilations[i], pads[i], pads[rank + i]});
  }
  return window;
}

std::vector<WindowAxis> read_window(OnnxNode& node, Value x, const Extents& sizes, bool ceil_mode) {
  std::vector<WindowAxis> window = read_window_steps(node, x, sizes);
  const std::string mode = padding_mode(node);
  for (WindowAxis& axis : window) {
    if (mode.starts_with("SAME")) {
      axis.output = ceil_div(axis.input, axis.stride);
      axis.share_padding((axis.output - 1) * axis.stride + axis.reach() - axis.input,
                         mode == "SAME_UPPER");
    } else {
      axis.output = count_positions(axis, ceil_mode && mode == "NOTSET");
    }
    if (axis.output < 1) {
      throw InputError("a window of {} does not fit in {} of shape {}", to_string(sizes),
                       label_of(x), to_string(x.shape()));
    }
  }
  return window;
}

}  // namespace veritune::onnx
