// Arithmetic on shapes, as a model does it: on small tensors, some of whose elements are open.
#pragma once

#include <map>
#include <span>

#include "graph/graph.h"

namespace veritune::onnx {

/// Floats are kept only while they are exact, so the denominator is a power of two.
struct Fraction {
  Extent numerator;
  int64_t denominator = 1;
};

struct OpenTensor {
  Tensor numbers;                         ///< with anything where an element is open
  std::map<int64_t, Fraction> open = {};  ///< by position

  static OpenTensor of(const TensorType& type, const Extents& elements);

  /// Throws Undecided if an element is open.
  Tensor pinned() const;
  /// Of integers.
  Extents extents() const;
};

/// A node that is not open itself, unless it is a Lengths.
OpenTensor evaluate_open(const Graph& graph, const Node& node,
                         std::span<const OpenTensor> operands);

}  // namespace veritune::onnx
