// The shapes of a model's inputs, as an import's symbols.
#pragma once

#include "graph/graph.h"
#include "import/onnx/declaration.h"
#include "import/onnx/symbols.h"

namespace veritune::onnx {

/// Makes a fact of each extent, in the order of `facts_of`.
std::map<std::string, Extents> open_shapes(Symbols& symbols, const Declarations& inputs,
                                           const InputShapes& shapes);

/// A length of an input that nothing has tied to that of a cache, although the sample has
/// them equal: their difference. A mask is such an input, if the model only indexes it.
std::optional<Extent> loose_length(const Graph& graph, const Symbols& symbols,
                                   const Declarations& outputs);

/// Whether each tensor that may be empty is only the start of an output, so that no kernel sees it.
bool only_extends_empty_tensors(const Graph& graph);

}  // namespace veritune::onnx
