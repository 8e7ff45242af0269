// A padded tensor is a Concat of the tensor and a margin, so the memory plan and the check need to
// know nothing new.
#include <algorithm>

#include "graph/kernel/kernel.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"

namespace veritune {
namespace {

/// In elements. Rows this far apart fall into two sets of a first-level cache.
constexpr int64_t two_sets_pitch = 512;
constexpr int64_t margin = 16;
/// More than a cache has ways.
constexpr int64_t least_padded_rows = 16;

/// Whether it sums over the last dimension of its first factor, against weights, with no window.
bool multiplies_rows(const Graph& graph, const Node& node) {
  const auto* product = node.as<Contraction>();
  if (product == nullptr || !graph[node.operands[1]].is<Constant>() || product->left.empty()) {
    return false;
  }
  const Extents& rows = graph[node.operands[0]].shape();
  return element_count(product->extents).is(rows.back()) &&
         !uses(product->left, node.shape().size() - 1) &&
         stays_inside(product->left, rows, ranges_of(concatenate(node.shape(), product->extents)));
}

/// Whether its rows would collide, and would stay within a tensor's limit with a margin.
bool needs_margin(const Extents& shape) {
  if (shape.empty() || shape.back().is_open()) return false;
  const int64_t pitch = shape.back();
  const int64_t rows = element_count(shape).typical() / std::max<int64_t>(pitch, 1);
  return pitch % two_sets_pitch == 0 && rows >= least_padded_rows &&
         rows * (pitch + margin) <= max_elements;
}

/// Only the results of products, since other stages gain more by fusing with their readers.
std::vector<bool> colliding_values(const Graph& graph) {
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  const std::vector<bool> is_output = output_flags(graph);
  const std::vector<ValueId> stages = assign_stages(graph);
  std::vector<bool> collides(graph.size());
  for (ValueId product = 0; product < graph.size(); ++product) {
    if (!multiplies_rows(graph, graph[product])) continue;
    const ValueId value = stages[product];
    const Extents& shape = graph[value].shape();
    const auto reads_rows = [&](ValueId user) { return multiplies_rows(graph, graph[user]); };
    const auto can_skip_margin = [&](ValueId user) {
      return reads_rows(user) || (graph[user].is<Elementwise>() && graph[user].shape() == shape);
    };
    collides[value] = !is_output[value] && graph[value].type.dtype == DType::float32 &&
                      needs_margin(shape) && std::ranges::any_of(users[value], reads_rows) &&
                      std::ranges::all_of(users[value], can_skip_margin);
  }
  return collides;
}

Value with_margin(Value value) {
  Extents shape = value.shape();
  shape.back() = margin;
  return concat({value, view(scalar(value, 0), shape, {})}, value.rank() - 1);
}

}  // namespace

Graph pad_pitches(const Graph& graph) {
  const std::vector<bool> collides = colliding_values(graph);
  Rewriter rewriter(graph);
  return rewriter.run([&](ValueId old) {
    const Node& node = graph[old];
    Values operands = rewriter.operands(old);
    for (size_t i = 0; node.is<Elementwise>() && i < operands.size(); ++i) {
      if (!collides[node.operands[i]]) continue;
      operands[i] = view(operands[i], node.shape(), identity_access(node.shape().size()));
    }
    const Value value = rewriter.builder().add(node.operation, operands, node.type);
    return collides[old] ? with_margin(value) : value;
  });
}

}  // namespace veritune
