#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"
#include "tensor/signature.h"

namespace veritune {

/// A model's graph, or as much of it as there is before a shape that depends on values.
struct Imported {
  Graph graph;
  std::optional<ValueId> needed_value = {};  ///< the value that the import needs to go on
  std::vector<ValueId> live = {};            ///< then, values that the rest is known to need
};

namespace onnx {

class Document;

/// Whether two of a model's tensors may be one value, as an Identity's are.
enum class Naming : uint8_t { shared, distinct };

/// Walks the document's nodes, and inlines its functions. Every required input has a shape.
Imported import_graph(const Document& document, const InputShapes& shapes,
                      std::span<const Tensor> supplied, Naming naming);

}  // namespace onnx
}  // namespace veritune
