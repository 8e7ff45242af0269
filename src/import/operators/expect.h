// Checks on an operator's inputs, whose messages name the tensor.
#pragma once

#include "import/onnx_node.h"

namespace veritune::onnx {

inline void expect_dtype(Value x, DType dtype) {
  if (x.dtype() != dtype) {
    throw InputError("{} is {}, but must be {}", label_of(x), name_of(x.dtype()), name_of(dtype));
  }
}

inline void expect_float(Value x) {
  if (!is_float(x.dtype())) {
    throw InputError("{} is {}, but must hold floats", label_of(x), name_of(x.dtype()));
  }
}

/// Gives the shape.
inline Shape expect_rank(Value x, size_t rank) {
  if (x.rank() != rank) {
    throw InputError("{} has shape {}, but must have {} dimensions", label_of(x),
                     to_string(x.shape()), rank);
  }
  return x.shape();
}

inline void expect_shape(Value x, const Shape& shape) {
  if (x.shape() != shape) {
    throw InputError("{} has shape {}, but must have {}", label_of(x), to_string(x.shape()),
                     to_string(shape));
  }
}

}  // namespace veritune::onnx
