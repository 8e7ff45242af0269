#include "graph/kernel/attention.h"

#include <cmath>

namespace veritune {
namespace {

ValueId argument_behind(const Graph& graph, ValueId value) {
  while (graph[value].is<View>()) value = graph[value].operands[0];
  return value;
}

}  // namespace

std::optional<Attention> as_attention(const Graph& graph) {
  std::vector<const Node*> products;
  bool exponentiates = false;
  bool has_maximum = false;
  double scale = 1;
  for (const Node& node : graph.nodes()) {
    if (node.is<Contraction>()) products.push_back(&node);
    if (products.size() != 1) continue;
    exponentiates = exponentiates || node.applies(ScalarOp::exp);
    has_maximum = has_maximum || (node.is<Reduce>() && !node.sums());
    if (has_maximum || !(node.applies(ScalarOp::mul) || node.applies(ScalarOp::div))) continue;
    const double by = std::abs(scalar_of(graph[node.operands[1]]).value_or(1));
    if (std::isnormal(by)) scale *= node.applies(ScalarOp::mul) ? by : 1 / by;
  }
  if (products.size() != 2 || !exponentiates) return std::nullopt;
  return Attention{argument_behind(graph, products[0]->operands[0]),
                   argument_behind(graph, products[0]->operands[1]),
                   argument_behind(graph, products[1]->operands[1]),
                   element_count(reduced_extents(*products[0])).typical(),
                   scale,
                   has_maximum};
}

}  // namespace veritune
