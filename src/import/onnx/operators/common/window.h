// The sliding window that convolution and pooling share.
#pragma once

#include <string>
#include <vector>

#include "import/onnx/node.h"

namespace veritune::onnx {

struct WindowAxis {
  Extent input = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Extent pad_before = 0;
  Extent pad_after = 0;
  Extent output = 0;

  /// The element of the input that a tap of the window at `position` reads.
  Affine index(const Affine& position, const Affine& tap) const {
    return position * stride + tap * dilation - pad_before;
  }

  /// From the first tap to the last.
  int64_t reach() const { return (size - 1) * dilation + 1; }

  /// Gives each end half of the total, if that is positive.
  void share_padding(Extent total, bool extra_goes_after);
};

/// The extents of x[n, c, spatial...] after the first two.
Extents spatial_shape(Value x);

Extents output_extents(const std::vector<WindowAxis>& window);

/// An attribute of `count` integers, none below `least`, which is also their default.
Shape read_list(OnnxNode& node, const std::string& name, size_t count, int64_t least);

/// `auto_pad`: NOTSET, VALID, SAME_UPPER or SAME_LOWER.
std::string padding_mode(OnnxNode& node);

/// Reads strides, dilations and pads for a window of `sizes` over x[n, c, spatial...].
std::vector<WindowAxis> read_window_steps(OnnxNode& node, Value x, const Extents& sizes);

/// The same, with `auto_pad` applied and the outputs counted.
std::vector<WindowAxis> read_window(OnnxNode& node, Value x, const Extents& sizes, bool ceil_mode);

}  // namespace veritune::onnx
