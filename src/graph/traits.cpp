#include "graph/traits.h"

namespace veritune {

bool is_discontinuous(const Graph& graph, const Node& node) {
  const auto* elementwise = node.as<Elementwise>();
  if (elementwise == nullptr || !is_float(graph[node.operands[0]].type.dtype)) return false;
  switch (elementwise->op) {
    case ScalarOp::rem:
    case ScalarOp::less:
    case ScalarOp::equal:
    case ScalarOp::floor:
    case ScalarOp::round:
    case ScalarOp::bitcast: return true;
    case ScalarOp::cast: return !is_float(node.type.dtype) || is_narrow(node.type.dtype);
    default: return false;
  }
}

std::optional<ScalarOp> combiner_of(const Node& node) {
  if (node.is<Contraction>()) return ScalarOp::add;
  if (const auto* reduce = node.as<Reduce>()) return reduce->combiner;
  if (const auto* prefix = node.as<Prefix>()) return prefix->combiner;
  if (const auto* scatter = node.as<Scatter>()) return scatter->combiner;
  return std::nullopt;
}

bool accumulates(const Node& node) {
  const std::optional<ScalarOp> combiner = combiner_of(node);
  return is_float(node.type.dtype) && (combiner == ScalarOp::add || combiner == ScalarOp::mul);
}

bool is_inexact(const Node& node) {
  const auto* elementwise = node.as<Elementwise>();
  if (elementwise == nullptr || !is_float(node.type.dtype)) return accumulates(node);
  // A GPU's division and square root need not round correctly.
  return ulps_of(elementwise->op) > 0 || node.applies(ScalarOp::div) ||
         node.applies(ScalarOp::sqrt);
}

bool subtracts_maximum(const Graph& graph, const Node& node) {
  if (!node.applies(ScalarOp::sub)) return false;
  const Node& maximum = graph[node.operands[1]];
  const auto* reduce = maximum.as<Reduce>();
  const Extents& shape = graph[node.operands[0]].shape();
  if (reduce == nullptr || reduce->combiner != ScalarOp::max ||
      maximum.operands[0] != node.operands[0] || maximum.shape().size() != shape.size()) {
    return false;
  }
  // Each element has to be a term of the maximum that it meets.
  size_t reduced = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Affine& index = reduce->access[axis];
    if (index == Affine::variable(axis) && maximum.shape()[axis].is(shape[axis])) continue;
    if (index != Affine::variable(shape.size() + reduced) ||
        !reduce->extents[reduced++].is(shape[axis])) {
      return false;
    }
  }
  return reduced == reduce->extents.size();
}

}  // namespace veritune
