#include "import/onnx/shape_values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "graph/lengths.h"
#include "graph/text/text.h"
#include "reference/reference.h"
#include "tensor/seed.h"
#include "tensor/signature.h"

namespace veritune::onnx {
namespace {

/// Beyond this many elements, a computation is not arithmetic on shapes.
constexpr int64_t largest_shape_tensor = 32;

/// What a value is computed from.
struct Sources {
  std::map<ValueId, Tensor> known;
  std::set<ValueId> inputs;
  std::set<ValueId> all;
};

/// Nothing unless all that it takes besides constants is small, and made of integers. Many inputs
/// share a reduction's result, such as their longest length, so it is better to ask for that.
std::optional<Sources> shape_sources(const Graph& graph, ValueId value,
                                     const std::map<ValueId, Tensor>& known,
                                     bool asks_for_reductions) {
  Sources sources;
  for (std::vector pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (!sources.all.insert(next).second) continue;
    const Node& node = graph[next];
    // A loop's value is only its count, which does not tell its results.
    if (const auto found = known.find(next); found != known.end() && !node.is<Repeat>()) {
      sources.known.insert(*found);
      continue;
    }
    const bool is_data =
        !surely_at_most(element_count(node.shape()), largest_shape_tensor) || node.is<Repeat>() ||
        (node.is<Input>() && (is_float(node.type.dtype) || node.name == seed_input)) ||
        (node.reduces() && asks_for_reductions);
    if (is_data && graph.depends_on_inputs(next)) return std::nullopt;
    if (node.is<Input>()) sources.inputs.insert(next);
    pending.insert(pending.end(), node.operands.begin(), node.operands.end());
  }
  return sources;
}

/// Equal for two values that are computed in the same way from the nodes before `first`.
std::string digest_since(const Graph& graph, ValueId first, ValueId value) {
  Graph slice;
  std::map<ValueId, ValueId> copies;
  for (std::vector pending{value}; !pending.empty();) {
    const ValueId next = pending.back();
    Node node = graph[next];
    if (next < first) node = {Input{}, {}, node.type, std::to_string(next)};
    const auto missing =
        std::ranges::find_if(node.operands, [&](ValueId it) { return !copies.contains(it); });
    if (missing != node.operands.end()) {
      pending.push_back(*missing);
      continue;
    }
    for (ValueId& operand : node.operands) operand = copies.at(operand);
    copies[next] = slice.add(std::move(node));
    pending.pop_back();
  }
  std::vector<std::string> sources;
  for (const ValueId input : slice.inputs()) sources.push_back(slice[input].name);
  return fmt::format("{} {}", digest_of(slice), fmt::join(sources, " "));
}

}  // namespace

void ShapeValues::begin_node(ValueId first) {
  first_of_node_ = first;
  asked_.clear();
  next_asked_ = 0;
}

void ShapeValues::answer(Value value, const std::vector<Value>& kept) {
  const auto digest = [&](ValueId it) {
    return digest_since(value.builder->graph, first_of_node_, it);
  };
  const std::string own = next_asked_ < asked_.size() ? digest(value.id) : "";
  for (size_t position = next_asked_; position < asked_.size(); ++position) {
    const ValueId earlier = asked_[position];
    if (digest(earlier) != own) continue;
    next_asked_ = position + 1;
    known_[value.id] = known_.at(earlier);
    if (first_facts_.contains(earlier)) first_facts_[value.id] = first_facts_.at(earlier);
    return;
  }
  if (supplied_.empty()) {
    std::vector<ValueId> live;
    for (const Value other : kept) {
      if (other.builder == value.builder) live.push_back(other.id);
    }
    throw NeedsValue(value.id, live);
  }
  const Tensor& given = std::exchange(supplied_, supplied_.subspan(1)).front();
  ensure(given.type() == value.type(), "a supplied value has the needed type");
  known_[value.id] = given;
  asked_.push_back(value.id);
  next_asked_ = asked_.size();
  if (holds_facts(given.type())) first_facts_[value.id] = symbols_.facts().size();
  for (const int64_t fact : facts_of({}, {&given, 1})) {
    symbols_.add({fact, {1, longest_by_default}});
  }
}

OpenTensor ShapeValues::ask(Value value, const std::vector<Value>& kept) {
  if (value.builder->is_body()) throw VariesInLoop();
  const TensorType type = value.type();
  if (!known_.contains(value.id)) answer(value, kept);
  if (!first_facts_.contains(value.id)) return {known_[value.id]};
  const auto first = symbols_.facts().begin() + static_cast<ptrdiff_t>(first_facts_[value.id]);
  return OpenTensor::of(type, Extents(first, first + element_count(type.shape)));
}

OpenTensor ShapeValues::value_of_input(Value input) {
  const std::map<ValueId, Value>& captures = input.builder->captures();
  return captures.contains(input.id) ? open_value_of(captures.at(input.id)) : ask(input);
}

OpenTensor ShapeValues::open_value_of(Value value, const std::vector<Value>& kept) {
  const Graph& graph = value.builder->graph;
  if (element_count(value.shape()) == 0) return {Tensor(value.type())};
  if (const Value storage{value.builder, storage_of(graph, value.id)}; storage.node().is<Input>()) {
    OpenTensor stored = value_of_input(storage);
    stored.numbers = stored.numbers.reshaped(value.shape());
    return stored;
  }
  const bool is_outermost = !value.builder->is_body();
  std::map<ValueId, Tensor> forgotten;
  std::map<ValueId, Tensor>& known = is_outermost ? known_ : forgotten;
  std::optional<Sources> sources = shape_sources(graph, value.id, known, is_outermost);
  if (!sources) return ask(value, kept);
  std::map<ValueId, OpenTensor> values;
  for (const auto& [source, tensor] : sources->known) values[source] = ask({value.builder, source});
  for (const ValueId input : sources->inputs) {
    values[input] = value_of_input({value.builder, input});
    sources->known[input] = values[input].numbers;
  }
  if (std::ranges::all_of(values, [](const auto& it) { return it.second.open.empty(); }) &&
      std::ranges::none_of(sources->all, [&](ValueId it) { return has_open_extents(graph[it]); })) {
    return {known[value.id] = reference::evaluate_value(graph, value.id, sources->known)};
  }
  for (const ValueId next : sources->all) {
    if (values.contains(next)) continue;
    std::vector<OpenTensor> operands;
    for (const ValueId operand : graph[next].operands) operands.push_back(values.at(operand));
    values[next] = evaluate_open(graph, graph[next], operands);
  }
  return values.at(value.id);
}

Extent ShapeValues::count_of(Value count, const std::vector<Value>& kept) {
  const std::optional<Tensor> constant = constant_of(count);
  return (constant ? OpenTensor{*constant} : ask(count, kept)).extents().front();
}

Compacted ShapeValues::compacted(Value flags) {
  const auto make = [&] { return compact(reshape(flags, {element_count(flags.shape())})); };
  if (const auto found = compacted_.find(flags.id);
      found != compacted_.end() && !flags.builder->is_body()) {
    return found->second;
  }
  const Compacted made = make();
  if (!made.count.builder->is_body()) compacted_.emplace(flags.id, made);
  return made;
}

std::optional<Tensor> ShapeValues::constant_of(Value value) {
  if (!value.builder->graph.is_constant(value.id)) return std::nullopt;
  return value_of(value);
}

}  // namespace veritune::onnx
