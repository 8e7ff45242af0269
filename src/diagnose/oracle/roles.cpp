#include "diagnose/oracle/roles.h"

#include <algorithm>

#include "graph/traits.h"
#include "reference/elementwise.h"

namespace veritune::diagnose {
namespace {

template <class Holds>
bool any_node(const Graph& model, Holds holds) {
  return std::ranges::any_of(graphs_in(model), [&](const Graph* graph) {
    return std::ranges::any_of(graph->nodes(),
                               [&](const Node& node) { return holds(*graph, node); });
  });
}

bool reads_narrow_bits(const Graph& graph, const Node& node) {
  return node.applies(ScalarOp::bitcast) &&
         (is_narrow(node.type.dtype) || is_narrow(graph[node.operands[0]].type.dtype));
}

bool holds_narrow(const Graph& /*graph*/, const Node& node) {
  return is_narrow(node.type.dtype);
}

/// An operator on 16-bit floats rounds its result by a cast too, which a runtime may leave out.
bool is_implicit_rounding(const Node& node) {
  return node.applies(ScalarOp::cast) && is_narrow(node.type.dtype) && !node.origin.empty() &&
         !operator_of(node).starts_with("Cast");
}

bool is_decision(const Graph& graph, const Node& node) {
  return is_discontinuous(graph, node) && !is_implicit_rounding(node);
}

bool loops_over_decisions(const Node& node) {
  return node.is<Repeat>() && any_node(*node.as<Repeat>()->body, is_decision);
}

Role role_from_operands(const Graph& graph, const Node& node, const std::vector<Role>& roles) {
  Role role;
  for (const ValueId operand : node.operands) {
    role.is_noisy = role.is_noisy || roles[operand].is_noisy;
    role.is_coarse = role.is_coarse || roles[operand].is_coarse;
  }
  const auto* each = node.as<Elementwise>();
  role.is_noisy = role.is_noisy || accumulates(node) || node.is<Repeat>() ||
                  (each != nullptr && is_float(node.type.dtype) && ulps_of(each->op) > 0);
  role.decides = is_decision(graph, node);
  if (is_narrow(node.type.dtype) && (node.applies(ScalarOp::cast) || node.is<Input>())) {
    role.narrows_to = node.type.dtype;
    role.is_explicit = !node.is<Input>() && !is_implicit_rounding(node);
    role.is_coarse = role.is_coarse || role.is_noisy || !role.is_explicit;
  } else if (role.decides) {
    role.is_coarse = role.is_coarse && node.applies(ScalarOp::rem);
  } else if (node.is<Repeat>()) {
    role.is_coarse = role.is_coarse || any_node(*node.as<Repeat>()->body, holds_narrow);
  }
  return role;
}

void pin_decided_values(const Graph& graph, bool is_body, std::vector<Role>& roles) {
  std::vector<bool> is_decided(graph.size());
  // A state reaches the decisions of the next trip.
  if (is_body && any_node(graph, is_decision)) is_decided = output_flags(graph);
  for (ValueId value = graph.size(); value-- > 0;) {
    Role& role = roles[value];
    role.is_pinned = graph.is_constant(value) || (is_decided[value] && !role.is_noisy);
    if (!is_decided[value] && !role.decides && !loops_over_decisions(graph[value])) continue;
    for (const ValueId operand : graph[value].operands) is_decided[operand] = true;
  }
}

void hold_as_float32(Node& node) {
  if (auto* constant = std::get_if<Constant>(&node.operation)) {
    constant->value = reference::cast(constant->value, DType::float32);
  } else if (auto* view = std::get_if<View>(&node.operation)) {
    view->fill = Scalar::of(node.type.dtype, view->fill).as<double>();
  }
  node.type.dtype = DType::float32;
}

}  // namespace

Widened::Widened(const Graph& model)
    : keeps_dtypes_(any_node(model, reads_narrow_bits)), graph_(widen(model, false)) {}

std::shared_ptr<const Graph> Widened::widen(const Graph& source, bool is_body) {
  const auto graph = std::make_shared<Graph>();
  std::vector<Role> roles;
  for (Node node : source.nodes()) {
    roles.push_back(role_from_operands(source, node, roles));
    has_decisions_ = has_decisions_ || roles.back().decides;
    if (auto* loop = std::get_if<Repeat>(&node.operation)) loop->body = widen(*loop->body, true);
    if (is_narrow(node.type.dtype) && !keeps_dtypes_) hold_as_float32(node);
    graph->add(std::move(node));
  }
  for (const auto& [name, value] : source.outputs()) graph->add_output(name, value);
  pin_decided_values(source, is_body, roles);
  roles_[graph.get()] = std::move(roles);
  return graph;
}

std::vector<Tensor> Widened::convert(std::span<const Tensor> inputs) const {
  std::vector<Tensor> converted;
  for (const auto& [name, type] : input_signature(*graph_)) {
    converted.push_back(reference::cast(inputs[converted.size()], type.dtype));
  }
  return converted;
}

std::string_view operator_of(const Node& node) {
  return std::string_view(node.origin).substr(0, node.origin.find(' '));
}

}  // namespace veritune::diagnose
