// The products that several families share.
#pragma once

#include <vector>

#include "import/onnx/operators/common/window.h"

namespace veritune::onnx {

/// As NumPy's: [..., m, k] x [..., k, n], with broadcast batches. A transposed operand has its last
/// two axes swapped. Either may also be a vector, which loses its axis and is never transposed.
Value matmul(Value a, Value b, bool a_transposed = false, bool b_transposed = false);

/// A vector with one element per channel, shaped to broadcast over x[n, c, ...].
Value per_channel(Value vector, Value x);

/// The window of a convolution of x[n, c, ...] with weight[filter, c / groups, ...].
std::vector<WindowAxis> convolution_window(OnnxNode& node, Value x, Value weight);

/// The operands are those that `convolution_window` has accepted.
Value convolve(Value x, Value weight, int64_t groups, const std::vector<WindowAxis>& window);

/// The weight's spatial extents, which `kernel_shape` may repeat.
Shape taps_of(OnnxNode& node, Value x, Value weight);

}  // namespace veritune::onnx
