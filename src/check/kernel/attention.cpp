#include "check/kernel/attention.h"

#include <cmath>

namespace veritune {
namespace {

ValueId argument_behind(const Graph& graph, ValueId value) {
  while (graph[value].is<View>()) value = graph[value].operands[0];
  return value;
}

}  // namespace

std::optional<Attention> as_attention(const Graph& graph) {
  std::vector<const Node*> products;
  bool exponentiates = false;
  bool has_maximum = false;
  double scale = 1;
  for (const Node& node : graph.nodes()) {
    if (node.is<Contraction>()) products.push_back(&node);
    if (products.size() != 1) continue;
    exponentiates = exponentiates || node.applies(ScalarOp::exp);
    has_maximum = has_maximum || (node.is<Reduce>() && !node.sums());
    if (has_maximum || !(node.applies(ScalarOp::mul) || node.applies(ScalarOp::div))) continue;
    const double by = std::abs(scalar_of(graph[node.operands[1]]).value_or(1));
    if (std::isnormal(by)) scale *= node.applies(ScalarOp::mul) ? by : 1 / by;
  }
  if (products.size() != 2 || !exponentiates || !has_maximum) return std::nullopt;
  return Attention{argument_behind(graph, products[0]->operands[0]),
                   argument_behind(graph, products[0]->operands[1]),
                   argument_behind(graph, products[1]->operands[1]),
                   element_count(reduced_extents(*products[0])), scale};
}

std::map<ValueId, probe::Recipe> attentive_recipes(const Graph& graph, const Attention& attention,
                                                   const ProbePlan& plan) {
  constexpr double deviation = 3;
  const auto within_one = [](int bits) {
    return probe::Recipe{.low = -(1 << bits), .high = 1 << bits, .exponent = -bits};
  };
  std::map<ValueId, probe::Recipe> recipes;
  for (const ValueId input : graph.inputs()) recipes[input] = within_one(2);
  recipes[plan.subject] = within_one(plan.subject == attention.values ? 23 : least_wide_bits + 1);
  // The product of two such numbers has a deviation of about a third.
  const double own = attention.scale * std::sqrt(static_cast<double>(attention.depth)) / 3;
  const auto exponent = static_cast<int>(std::round(std::log2(deviation / own)));
  recipes[attention.queries].exponent += std::clamp(exponent + plan.gain, -40, 40);
  if (plan.part == 1) {
    recipes[attention.queries].low = 1;
    recipes[attention.keys].high = -1;
  }
  return recipes;
}

}  // namespace veritune
