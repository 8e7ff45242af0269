#include "graph/traits.h"

namespace veritune {

bool is_discontinuous(const Graph& graph, const Node& node) {
  const auto* elementwise = node.as<Elementwise>();
  if (elementwise == nullptr || !is_float(graph[node.operands[0]].type.dtype)) return false;
  switch (elementwise->function) {
    case Function::rem:
    case Function::less:
    case Function::equal:
    case Function::floor:
    case Function::round:
    case Function::bitcast: return true;
    case Function::cast: return !is_float(node.type.dtype) || is_narrow(node.type.dtype);
    default: return false;
  }
}

std::optional<Function> combiner_of(const Node& node) {
  if (node.is<Contraction>()) return Function::add;
  if (const auto* reduce = node.as<Reduce>()) return reduce->combiner;
  if (const auto* prefix = node.as<Prefix>()) return prefix->combiner;
  if (const auto* scatter = node.as<Scatter>()) return scatter->combiner;
  return std::nullopt;
}

bool accumulates(const Node& node) {
  const std::optional<Function> combiner = combiner_of(node);
  return is_float(node.type.dtype) && (combiner == Function::add || combiner == Function::mul);
}

bool is_inexact(const Node& node) {
  const auto* elementwise = node.as<Elementwise>();
  if (elementwise == nullptr || !is_float(node.type.dtype)) return accumulates(node);
  // A GPU's division and square root need not round correctly.
  return ulps_of(elementwise->function) > 0 || node.applies(Function::div) ||
         node.applies(Function::sqrt);
}

}  // namespace veritune
