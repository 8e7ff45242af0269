#pragma once

#include <optional>
#include <span>

#include "graph/graph.h"
#include "import/onnx/declaration.h"
#include "import/onnx/symbols.h"
#include "tensor/signature.h"

namespace veritune {

/// A model's graph, or as much of it as there is before a shape that depends on values.
struct Imported {
  Graph graph;
  std::optional<ValueId> needed_value = {};  ///< the value that the import needs to go on
  std::vector<ValueId> live = {};            ///< then, values that the rest is known to need
  Extents facts = {};                        ///< of the runs that the graph is right for
  Opening opening = {};                      ///< for the import that goes on from here
  std::string pinned_by = {};  ///< a node that has needed an open extent as a number, if any
};

namespace onnx {

class Document;

/// Whether two of a model's tensors may be one value, as an Identity's are.
enum class Naming : uint8_t { shared, distinct };

/// Walks the document's nodes, and inlines its functions. Every required input has a shape.
/// With an `opening`, those shapes and the supplied values are only a sample. If not all outputs
/// are `wanted`, only the nodes that those need are imported.
Imported import_graph(const Document& document, const Declarations& inputs,
                      const Declarations& wanted, const InputShapes& shapes,
                      std::span<const Tensor> supplied, Naming naming, const Opening* opening);

}  // namespace onnx
}  // namespace veritune
