#include "check/kernel/normalization.h"

#include <algorithm>

#include "graph/kernel/kernel.h"

namespace veritune {
namespace {

bool has_root(std::span<const Node> nodes) {
  return std::ranges::any_of(nodes, [](const Node& it) { return it.applies(ScalarOp::sqrt); });
}

}  // namespace

std::optional<NormalizedFactor> normalized_factor(const Graph& graph) {
  const auto product = std::ranges::find_if(graph.nodes(), &Node::is<Contraction>);
  if (product == graph.nodes().end() || !has_root({graph.nodes().begin(), product})) {
    return std::nullopt;
  }
  const auto last_argument = [&](const Node& node, ScalarOp op) {
    return node.applies(op) && graph[node.operands[1]].is<Input>();
  };
  const Node& shifted = graph[product->operands[0]];
  if (!last_argument(shifted, ScalarOp::add)) return std::nullopt;
  const Node& scaled = graph[shifted.operands[0]];
  if (!last_argument(scaled, ScalarOp::mul)) return std::nullopt;
  return NormalizedFactor{product->operands[0], scaled.operands[1], shifted.operands[1]};
}

std::optional<double> terms_before_normalization(const Graph& graph) {
  const auto product = std::ranges::find_if(graph.nodes(), &Node::is<Contraction>);
  const auto sum = std::find_if(product, graph.nodes().end(),
                                [](const Node& it) { return it.is<Reduce>() && it.sums(); });
  if (!has_root({sum, graph.nodes().end()})) return std::nullopt;
  return terms_in_normalized_row(element_count(reduced_extents(*sum)));
}

}  // namespace veritune
