#include "check/model/slices.h"

#include <algorithm>

#include "graph/indexing.h"

namespace veritune {
namespace {

constexpr int64_t largest_slice = int64_t{1} << 21;

/// The dimension of a product's large weight that alone follows the last axis of its result.
std::optional<size_t> columns_of(const Graph& model, const Node& node) {
  const auto* product = node.as<Contraction>();
  if (product == nullptr || node.shape().empty() || !model.is_constant(node.operands[1])) {
    return std::nullopt;
  }
  const size_t last = node.shape().size() - 1;
  const Extents& weight = model[node.operands[1]].shape();
  if (element_count(weight) <= 2 * largest_slice || uses(product->left, last)) return std::nullopt;
  return dimension_following(product->right, last);
}

Value in_slices(Builder& builder, const Node& node, size_t dimension) {
  const Value left{&builder, node.operands[0]};
  const Value weight{&builder, node.operands[1]};
  const int64_t columns = node.shape().back();
  const int64_t step = ceil_div(columns, ceil_div(element_count(weight.shape()), largest_slice));
  Values parts;
  for (int64_t first = 0; first < columns; first += step) {
    ValueType type = node.type;
    type.shape.back() = std::min(step, columns - first);
    parts.push_back(builder.add(node.operation,
                                {left, slice(weight, dimension, first, type.shape.back())}, type));
  }
  return concat(parts, node.shape().size() - 1);
}

}  // namespace

Graph with_sliced_weights(const Graph& model) {
  Builder builder;
  std::vector<ValueId> renumbered;
  for (const Node& original : model.nodes()) {
    Node node = original;
    for (ValueId& operand : node.operands) operand = renumbered[operand];
    builder.origin = node.origin;
    const std::optional<size_t> dimension = columns_of(model, original);
    renumbered.push_back(dimension ? in_slices(builder, node, *dimension).id
                                   : builder.graph.add(node));
  }
  for (const auto& [name, value] : model.outputs()) {
    builder.graph.add_output(name, renumbered[value]);
  }
  return std::move(builder.graph);
}

}  // namespace veritune
