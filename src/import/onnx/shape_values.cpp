#include "import/onnx/shape_values.h"

#include <set>

#include "reference/reference.h"
#include "tensor/seed.h"

namespace veritune::onnx {
namespace {

/// Beyond this many elements, a computation is not arithmetic on shapes.
constexpr int64_t largest_shape_tensor = 32;

/// What a value is computed from.
struct Sources {
  std::map<ValueId, Tensor> known;
  std::set<ValueId> inputs;
};

/// Nothing unless all that it takes besides constants is small, and made of integers. Many inputs
/// share a reduction's result, such as their longest length, so it is better to ask for that.
std::optional<Sources> shape_sources(const Graph& graph, ValueId value,
                                     const std::map<ValueId, Tensor>& known,
                                     bool asks_for_reductions) {
  Sources sources;
  std::set<ValueId> seen;
  for (std::vector pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    const Node& node = graph[next];
    // A loop's value is only its count, which does not tell its results.
    if (const auto found = known.find(next); found != known.end() && !node.is<Repeat>()) {
      sources.known.insert(*found);
      continue;
    }
    const bool is_data =
        element_count(node.shape()) > largest_shape_tensor || node.is<Repeat>() ||
        (node.is<Input>() && (is_float(node.type.dtype) || node.name == seed_input)) ||
        (node.reduces() && asks_for_reductions);
    if (is_data && !graph.is_constant(next)) return std::nullopt;
    if (node.is<Input>()) sources.inputs.insert(next);
    pending.insert(pending.end(), node.operands.begin(), node.operands.end());
  }
  return sources;
}

}  // namespace

Tensor ShapeValues::ask(Value value, const std::vector<Value>& kept) {
  if (value.builder->is_body()) throw VariesInLoop();
  if (const auto found = known_.find(value.id); found != known_.end()) return found->second;
  if (supplied_.empty()) {
    std::vector<ValueId> live;
    for (const Value other : kept) {
      if (other.builder == value.builder) live.push_back(other.id);
    }
    throw NeedsValue(value.id, live);
  }
  ensure(supplied_.front().type() == value.type(), "a supplied value has the needed type");
  return known_[value.id] = std::exchange(supplied_, supplied_.subspan(1)).front();
}

Tensor ShapeValues::value_of_input(Value input) {
  const std::map<ValueId, Value>& captures = input.builder->captures();
  return captures.contains(input.id) ? value_of(captures.at(input.id)) : ask(input);
}

Tensor ShapeValues::value_of(Value value, const std::vector<Value>& kept) {
  const Graph& graph = value.builder->graph;
  if (element_count(value.shape()) == 0) return Tensor(value.type());
  if (const Value storage{value.builder, storage_of(graph, value.id)}; storage.node().is<Input>()) {
    return value_of_input(storage).reshaped(value.shape());
  }
  std::map<ValueId, Tensor> forgotten;
  std::map<ValueId, Tensor>& known = value.builder->is_body() ? forgotten : known_;
  std::optional<Sources> sources = shape_sources(graph, value.id, known, !value.builder->is_body());
  if (!sources) return ask(value, kept);
  for (const ValueId input : sources->inputs) {
    sources->known[input] = value_of_input({value.builder, input});
  }
  return known[value.id] = reference::evaluate_value(graph, value.id, sources->known);
}

int64_t ShapeValues::count_of(Value count, const std::vector<Value>& kept) {
  const std::optional<Tensor> constant = constant_of(count);
  return (constant ? *constant : ask(count, kept)).element(0).as<int64_t>();
}

std::optional<Tensor> ShapeValues::constant_of(Value value) {
  if (!value.builder->graph.is_constant(value.id)) return std::nullopt;
  return value_of(value);
}

}  // namespace veritune::onnx
