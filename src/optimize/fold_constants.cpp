#include "optimize/passes.h"
#include "optimize/rewrite.h"
#include "reference/reference.h"

namespace veritune {

Graph fold_constants(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.run([&](ValueId old) {
    std::vector<Tensor> operands;
    for (const Value operand : rewriter.operands(old)) {
      const auto* constant = operand.node().as<Constant>();
      if (constant == nullptr) return rewriter.copy(old);
      operands.push_back(constant->value);
    }
    return rewriter.builder().constant(
        reference::evaluate_node(graph[old], operands, reference::Mode::typed));
  });
}

}  // namespace veritune
