#include "import/onnx/inputs.h"

#include <algorithm>

namespace veritune::onnx {
namespace {

Symbols::Role role_of(const Declaration& input, size_t axis, size_t rank) {
  if (input.grown_axis && axis == 0) return Symbols::Role::grown;
  const size_t batch = input.grown_axis ? 1 : 0;
  return axis == batch && rank > 1 ? Symbols::Role::batch : Symbols::Role::extent;
}

bool may_be_empty(const Node& node) {
  return std::ranges::any_of(node.shape(), [](const Extent& it) {
    std::set<Symbol> symbols;
    it.add_symbols_to(symbols);
    return std::ranges::count(symbols, 0, &Symbol::low) > 0 && it.bounds().low == 0;
  });
}

}  // namespace

std::map<std::string, Extents> open_shapes(Symbols& symbols, const Declarations& inputs,
                                           const InputShapes& shapes) {
  std::map<std::string, Extents> opened;
  std::map<std::string, size_t> named;
  for (const auto& [name, shape] : shapes) {
    const Declaration& input = owner_of(inputs, name, shape);
    const auto given = symbols.opening().ranges.find(name);
    const std::map<std::string, size_t> earlier = named;
    Extents& extents = opened[name];
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dimension declared =
          input.dimensions && !input.is_sequence ? (*input.dimensions)[axis] : Dimension();
      Symbols::Fact fact{
          shape[axis], {0, longest_by_default}, role_of(input, axis, shape.size()), opened.size()};
      if (given != symbols.opening().ranges.end()) fact.range = given->second.at(axis);
      if (declared.extent) fact.range = {shape[axis], shape[axis]};
      // Converters write "?" for a dimension that has no name.
      if (declared.name != "?" && !declared.name.empty()) {
        if (earlier.contains(declared.name)) fact.twin = earlier.at(declared.name);
        named.emplace(declared.name, symbols.facts().size());
      }
      symbols.add(fact);
      extents.push_back(symbols.facts().back());
    }
    // An empty tensor is open only if it grows.
    const bool is_empty = std::ranges::any_of(extents, [](const Extent& it) { return it.is(0); });
    for (size_t axis = 0; is_empty && axis < shape.size(); ++axis) {
      if (!extents[axis].is_open()) continue;
      const Substitution pinned = symbols.refine({Undecided::Question::value, extents[axis]});
      for (auto& [other, own] : opened) {
        for (Extent& extent : own) extent = substituted(extent, pinned);
      }
    }
  }
  return opened;
}

std::optional<Extent> loose_length(const Graph& graph, const Symbols& symbols,
                                   const Declarations& outputs) {
  const auto is_cache = [](const Declaration& it) {
    return it.grown_axis || it.name.starts_with("present");
  };
  const auto cache = std::ranges::find_if(outputs, is_cache);
  if (cache == outputs.end()) return std::nullopt;
  const auto output = std::ranges::find(graph.outputs(), cache->name, &Output::name);
  if (output == graph.outputs().end() || graph[output->value].shape().size() < 2) {
    return std::nullopt;
  }
  const Extents& whole = graph[output->value].shape();
  const Extent total = cache->grown_axis ? whole.front() : whole.end()[-2];
  std::set<Symbol> tied;
  total.add_symbols_to(tied);
  for (const ValueId input : graph.inputs()) {
    const Extents& shape = graph[input].shape();
    if (shape.size() != 2 || !total.is_open()) continue;
    std::set<Symbol> own;
    shape.back().add_symbols_to(own);
    const Extent difference = shape.back() - total;
    if (own.size() == 1 && !tied.contains(*own.begin()) &&
        difference.evaluate(symbols.lengths()) == 0) {
      return difference;
    }
  }
  return std::nullopt;
}

bool only_extends_empty_tensors(const Graph& graph) {
  std::set<ValueId> results;
  for (const Output& output : graph.outputs()) {
    const Node& node = graph[output.value];
    if (may_be_empty(node)) return false;
    results.insert(node.is<View>() ? node.operands[0] : output.value);
  }
  const std::vector<bool> is_live = needed_for(graph, output_values(graph));
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (!is_live[value] || node.is<Input>()) continue;
    if (node.is<View>() && graph[node.operands[0]].is<Input>() && may_be_empty(node)) continue;
    const bool extends = node.is<Concat>() && results.contains(value);
    const auto is_doubtful = [&](ValueId operand) { return may_be_empty(graph[operand]); };
    if (may_be_empty(node) ||
        std::ranges::any_of(std::span(node.operands).subspan(extends ? 1 : 0), is_doubtful)) {
      return false;
    }
  }
  return true;
}

}  // namespace veritune::onnx
