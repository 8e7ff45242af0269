#include "graph/graph.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "graph/validate.h"
#include "support/text.h"

namespace veritune {
namespace {

// In the order of the enumeration, which has the binary functions first.
constexpr std::array<std::string_view, 11> function_names{"add", "sub", "mul",  "div", "max", "min",
                                                          "neg", "abs", "sqrt", "exp", "cast"};

}  // namespace

std::string_view name_of(Function function) {
  return function_names[static_cast<size_t>(function)];
}

std::optional<Function> function_named(std::string_view name) {
  const auto* found = std::ranges::find(function_names, name);
  if (found == function_names.end()) return std::nullopt;
  return static_cast<Function>(found - function_names.begin());
}

size_t arity_of(Function function) {
  return function <= Function::min ? 2 : 1;
}

ValueId Graph::add(Node node) {
  validate(*this, node);
  if (node.is<Input>()) inputs_.push_back(nodes_.size());
  nodes_.push_back(std::move(node));
  return nodes_.size() - 1;
}

void Graph::add_output(std::string name, ValueId value) {
  if (value >= size()) throw InputError("output {} is not defined", quote(name));
  if (std::ranges::count(outputs_, name, &Output::name) != 0) {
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

double identity_of(Function combiner) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (combiner == Function::add) return 0;
  return combiner == Function::max ? -infinity : infinity;
}

Shape reduced_extents(const Node& node) {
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
  ensure(node.is<Elementwise>(), "the node indexes its operands");
  const Shape& shape = graph[node.operands[operand]].shape();
  Access access = identity_access(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != node.shape()[axis]) access[axis] = 0;
  }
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

std::vector<bool> output_flags(const Graph& graph) {
  std::vector<bool> flags(graph.size());
  for (const Output& output : graph.outputs()) flags[output.value] = true;
  return flags;
}

}  // namespace veritune
