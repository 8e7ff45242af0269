#include "graph/summation.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"
#include "reference/elementwise.h"

namespace veritune {

Graph widen_scatters(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.run([&](ValueId old) {
    const Node& node = graph[old];
    if (!node.is<Scatter>() || !is_long_scatter(node, graph[node.operands[2]].shape())) {
      return rewriter.copy(old);
    }
    const Values operands = rewriter.operands(old);
    const auto wide = [&](Value value) {
      const auto* constant = value.node().as<Constant>();
      return constant != nullptr
                 ? rewriter.builder().constant(reference::cast(constant->value, DType::float64))
                 : cast(value, DType::float64);
    };
    const Values widened{wide(operands[0]), operands[1], wide(operands[2])};
    return cast(rewriter.builder().add(node.operation, widened, {DType::float64, node.shape()}),
                node.type.dtype);
  });
}

}  // namespace veritune
