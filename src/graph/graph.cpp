#include "graph/graph.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "graph/lengths.h"
#include "graph/validate.h"
#include "support/text.h"

namespace veritune {

ValueId Graph::add(Node node) {
  if (size() == max_nodes) {
    throw UnsupportedError("the model comes to more than {} primitive nodes", max_nodes);
  }
  validate(*this, node);
  const bool is_open = has_open_extents(node);
  is_open_ = is_open_ || is_open;
  Source source = node.is<Input>() ? Source::inputs : is_open ? Source::lengths : Source::constants;
  for (const ValueId operand : node.operands) source = std::max(source, sources_[operand]);
  sources_.push_back(source);
  if (node.is<Input>()) inputs_.push_back(nodes_.size());
  nodes_.push_back(std::move(node));
  return nodes_.size() - 1;
}

void Graph::add_output(std::string name, ValueId value) {
  if (value >= size()) throw InputError("output {} is not defined", quote(name));
  if (!output_names_.insert(name).second) {
    throw InputError("two outputs are named {}", quote(name));
  }
  outputs_.push_back({std::move(name), value});
}

void Graph::name(ValueId value, const std::string& name) {
  if (nodes_[value].name.empty()) nodes_[value].name = name;
}

Signature input_signature(const Graph& graph) {
  Signature signature;
  for (const ValueId input : graph.inputs()) {
    signature.push_back({graph[input].name, graph[input].type});
  }
  return signature;
}

Signature output_signature(const Graph& graph) {
  Signature signature;
  for (const auto& [name, value] : graph.outputs()) signature.push_back({name, graph[value].type});
  return signature;
}

std::vector<ValueType> output_types(const Graph& graph) {
  std::vector<ValueType> types;
  for (const Output& output : graph.outputs()) types.push_back(graph[output.value].type);
  return types;
}

std::vector<const Graph*> graphs_in(const Graph& graph) {
  std::vector<const Graph*> graphs{&graph};
  for (const Node& node : graph.nodes()) {
    if (const auto* repeat = node.as<Repeat>()) {
      std::ranges::copy(graphs_in(*repeat->body), std::back_inserter(graphs));
    }
  }
  return graphs;
}

std::optional<size_t> scan_axis(const Node& node) {
  if (const auto* scatter = node.as<Scatter>()) return scatter->axis;
  if (const auto* prefix = node.as<Prefix>()) return prefix->axis;
  if (const auto* sort = node.as<Sort>()) return sort->axis;
  return std::nullopt;
}

double identity_of(ScalarOp combiner) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (combiner == ScalarOp::add) return 0;
  if (combiner == ScalarOp::mul) return 1;
  return combiner == ScalarOp::max ? -infinity : infinity;
}

Extents reduced_extents(const Node& node) {
  if (const auto* reduce = node.as<Reduce>()) return reduce->extents;
  if (const auto* contraction = node.as<Contraction>()) return contraction->extents;
  return {};
}

Access access_of(const Graph& graph, const Node& node, size_t operand) {
  if (const auto* view = node.as<View>()) return view->access;
  if (const auto* reduce = node.as<Reduce>()) return reduce->access;
  if (const auto* product = node.as<Contraction>()) {
    return operand == 0 ? product->left : product->right;
  }
  ensure(node.is<Elementwise>() || node.is<Gather>() || scan_axis(node),
         "the node indexes its operands");
  const Extents& shape = graph[node.operands[operand]].shape();
  Access access = identity_access(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Extents& walked =
        node.is<Scatter>() && operand > 0 ? graph[node.operands[2]].shape() : node.shape();
    if (!shape[axis].is(walked[axis])) access[axis] = 0;
  }
  if (node.is<Gather>() && operand == 0) access[node.as<Gather>()->axis] = 0;
  return access;
}

std::optional<double> scalar_of(const Node& node) {
  if (!node.is<Constant>() || !node.shape().empty()) return std::nullopt;
  return node.as<Constant>()->value.at(0);
}

ValueId storage_of(const Graph& graph, ValueId value) {
  while (graph[value].is<Reshape>()) value = graph[value].operands[0];
  return value;
}

std::vector<std::vector<ValueId>> users_of(const Graph& graph) {
  std::vector<std::vector<ValueId>> users(graph.size());
  for (ValueId user = 0; user < graph.size(); ++user) {
    for (const ValueId operand : graph[user].operands) users[operand].push_back(user);
  }
  return users;
}

std::vector<bool> needed_for(const Graph& graph, const std::vector<ValueId>& wanted,
                             const std::function<bool(ValueId)>& given) {
  std::vector<bool> needed(graph.size());
  for (const ValueId value : wanted) needed[value] = true;
  for (ValueId value = graph.size(); value-- > 0;) {
    if (given && given(value)) continue;
    if (graph[value].is<Require>()) needed[value] = true;
    if (!needed[value]) continue;
    for (const ValueId operand : graph[value].operands) needed[operand] = true;
  }
  return needed;
}

bool has_byte_factors(const Graph& graph, const Node& node) {
  return node.is<Contraction>() && node.type.dtype == DType::int32 &&
         graph[node.operands[0]].type.dtype == DType::uint8;
}

bool has_nibble_factor(const Graph& graph, const Node& node) {
  return node.is<Contraction>() && node.type.dtype == DType::int32 &&
         graph[node.operands[1]].type.dtype == DType::uint8;
}

bool is_byte_product(const Graph& graph, const Node& node) {
  return has_byte_factors(graph, node) || has_nibble_factor(graph, node);
}

bool multiplies_bytes(const Graph& graph) {
  return std::ranges::any_of(graphs_in(graph), [](const Graph* part) {
    return std::ranges::any_of(part->nodes(),
                               [&](const Node& node) { return is_byte_product(*part, node); });
  });
}

std::optional<ValueId> extended_input(const Graph& graph, ValueId value) {
  const Node& node = graph[value];
  if (!node.is<Concat>()) return std::nullopt;
  const auto outer = std::span(node.shape()).first(node.as<Concat>()->axis);
  const ValueId first = storage_of(graph, node.operands[0]);
  const bool has_gaps = !std::ranges::all_of(outer, [](const Extent& it) { return it.is(1); });
  return graph[first].is<Input>() && !has_gaps ? std::optional(first) : std::nullopt;
}

std::vector<ValueId> output_values(const Graph& graph) {
  std::vector<ValueId> values;
  for (const Output& output : graph.outputs()) values.push_back(output.value);
  return values;
}

std::vector<bool> output_flags(const Graph& graph) {
  std::vector<bool> flags(graph.size());
  for (const Output& output : graph.outputs()) flags[output.value] = true;
  return flags;
}

}  // namespace veritune
