// What operators ask of their inputs, with messages that name the tensor.
#pragma once

#include "import/onnx/node.h"

namespace veritune::onnx {

inline Value expect_dtype(Value x, DType dtype) {
  if (x.dtype() != dtype) {
    throw InputError("{} is {}, but must be {}", label_of(x), name_of(x.dtype()), name_of(dtype));
  }
  return x;
}

inline Value expect_floats(Value x) {
  if (!is_float(x.dtype())) {
    throw InputError("{} must hold floats, but is {}", label_of(x), name_of(x.dtype()));
  }
  return x;
}

inline Value expect_integers(Value x) {
  if (!is_integer(x.dtype())) {
    throw InputError("{} must hold integers, but is {}", label_of(x), name_of(x.dtype()));
  }
  return x;
}

/// int32 or int64.
inline Value expect_indices(Value indices) {
  return indices.dtype() == DType::int32 ? indices : expect_dtype(indices, DType::int64);
}

inline Value expect_shape(Value x, const Extents& shape) {
  if (!agree(x.shape(), shape)) {
    throw InputError("{} has shape {}, but must have {}", label_of(x), to_string(x.shape()),
                     to_string(shape));
  }
  return x;
}

inline Value expect_rank(Value x, size_t least, size_t most = max_rank) {
  if (x.rank() < least || x.rank() > most) {
    throw InputError("{} has {} dimensions, but must have at {} {}", label_of(x), x.rank(),
                     x.rank() < least ? "least" : "most", x.rank() < least ? least : most);
  }
  return x;
}

/// ONNX's unidirectional broadcasting.
inline Value expect_broadcast(Value x, const Extents& shape) {
  if (broadcast_shapes(x.shape(), shape) != shape) {
    throw InputError("{} has shape {}, which does not broadcast to {}", label_of(x),
                     to_string(x.shape()), to_string(shape));
  }
  return x;
}

inline Value as_int64(Value labels) {
  return cast(expect_indices(labels), DType::int64);
}

}  // namespace veritune::onnx
