// The sliding window that convolution and pooling share.
#pragma once

#include <vector>

#include "import/onnx_node.h"

namespace veritune::onnx {

struct WindowAxis {
  int64_t input;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t pad_before;
  int64_t pad_after;
  int64_t output = 0;

  /// The element of the input that a tap of the window at `position` reads.
  Affine index(const Affine& position, const Affine& tap) const {
    return position * stride + tap * dilation - pad_before;
  }
};

/// The extents of x[n, c, spatial...] after the first two.
Shape spatial_shape(Value x);

/// Reads strides, dilations, pads and auto_pad for a window of `sizes` over x[n, c, spatial...].
std::vector<WindowAxis> read_window(OnnxNode& node, Value x, const Shape& sizes, bool ceil_mode);

}  // namespace veritune::onnx
