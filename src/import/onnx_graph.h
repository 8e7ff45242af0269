#pragma once

#include "import/import.h"

namespace veritune::onnx {

/// Walks the document's nodes, and inlines its functions. Every required input has a shape.
Imported import_graph(const Document& document, const InputShapes& shapes,
                      std::span<const Tensor> answers, Naming naming);

}  // namespace veritune::onnx
