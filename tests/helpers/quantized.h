// Quantised layers with random codes, as ONNX Runtime's quantiser writes them.
#pragma once

#include "helpers/models.h"

namespace veritune::testing {

Tensor random_codes(Random& random, DType dtype, const Shape& shape);

struct QuantizedConvolution {
  int64_t channels = 20;
  int64_t filters = 19;
  int64_t size = 3;
  int64_t groups = 1;
  double input_zero = 0;
  double output_zero = 0;
  bool has_residual = false;
};

/// The product's kernel, on 9x11 pixels.
Kernel product_of(const QuantizedConvolution& layer);

/// MatMulNBits with 8-bit activations on 11 rows: the products of its blocks, and their sum.
Kernel product_of_nibbles(int64_t blocks, int64_t block_size, int64_t columns);

}  // namespace veritune::testing
