#include "graph/lengths.h"

#include <algorithm>

#include "support/overloaded.h"

namespace veritune {
namespace {

/// Shows a node's own Extents and Access members, whether it is const or not.
template <class AnyNode, class Visit>
void for_each_member(AnyNode& node, const Visit& visit) {
  visit(node.type.shape);
  std::visit(
      [&](auto& kind) {
        if constexpr (requires { kind.extents; }) visit(kind.extents);
        if constexpr (requires { kind.values; }) visit(kind.values);
        if constexpr (requires { kind.access; }) visit(kind.access);
        if constexpr (requires { kind.left; }) visit(kind.left);
        if constexpr (requires { kind.right; }) visit(kind.right);
      },
      node.operation);
}

void visit_open(const Node& node, const std::function<void(const Extent&)>& visit) {
  const auto one = [&](const Extent& extent) {
    if (extent.is_open()) visit(extent);
  };
  for_each_member(node, Overloaded{[&](const Extents& all) { std::ranges::for_each(all, one); },
                                   [&](const Access& access) {
                                     for (const Affine& index : access) {
                                       one(index.constant());
                                       for (const auto& term : index.terms()) one(term.coefficient);
                                     }
                                   }});
  if (const auto* repeat = node.as<Repeat>()) {
    one(repeat->trips);
    for_each_open_extent(*repeat->body, visit);
  }
}

Node mapped(Node node, const ExtentMap& change) {
  const ExtentMap one = [&](const Extent& it) { return it.is_open() ? change(it) : it; };
  for_each_member(node,
                  Overloaded{[&](Extents& all) { std::ranges::transform(all, all.begin(), one); },
                             [&](Access& access) {
                               for (Affine& index : access) index = index.map(one);
                             }});
  if (auto* repeat = std::get_if<Repeat>(&node.operation)) {
    repeat->trips = one(repeat->trips);
    repeat->body = std::make_shared<const Graph>(map_extents(*repeat->body, change));
  }
  if (const auto* lengths = node.as<Lengths>(); lengths && !lengths->values.is_open()) {
    node.operation = Constant{Tensor::of<int64_t>(node.shape(), lengths->values)};
  }
  return node;
}

}  // namespace

bool has_open_extents(const Node& node) {
  bool is_open = false;
  visit_open(node, [&](const Extent&) { is_open = true; });
  return is_open;
}

void for_each_open_extent(const Graph& graph, const std::function<void(const Extent&)>& visit) {
  if (!graph.is_open()) return;
  for (const Node& node : graph.nodes()) visit_open(node, visit);
}

std::set<Symbol> symbols_of(const Graph& graph) {
  std::set<Symbol> symbols;
  for_each_open_extent(graph, [&](const Extent& extent) { extent.add_symbols_to(symbols); });
  return symbols;
}

Graph map_extents(const Graph& graph, const ExtentMap& change) {
  if (!graph.is_open()) return graph;
  std::map<Extent::Form, Extent> known;
  const ExtentMap once = [&](const Extent& extent) {
    const auto [entry, is_new] = known.try_emplace(extent.form());
    if (is_new) entry->second = change(extent);
    return entry->second;
  };
  Graph result;
  for (const Node& node : graph.nodes()) result.add(mapped(node, once));
  for (const auto& [name, value] : graph.outputs()) result.add_output(name, value);
  return result;
}

Graph specialized(const Graph& graph, std::span<const int64_t> lengths) {
  return map_extents(graph, [&](const Extent& extent) { return Extent(extent.evaluate(lengths)); });
}

Shape lengths_of(const std::set<Symbol>& symbols,
                 const std::function<int64_t(const Symbol&)>& wanted) {
  Shape lengths(symbols.empty() ? 0 : symbols.rbegin()->number + 1);
  for (const Symbol& symbol : symbols) {
    lengths[symbol.number] = std::clamp(wanted(symbol), symbol.low, symbol.high);
  }
  return lengths;
}

}  // namespace veritune
