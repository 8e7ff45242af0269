#include "diagnose/probing/uses.h"

#include <algorithm>
#include <cmath>

#include "graph/traits.h"

namespace veritune::diagnose {
namespace {

bool keeps_values(const Node& node) {
  return node.is<Reshape>() || node.is<View>() || node.is<Concat>() ||
         node.applies(ScalarOp::cast) || node.applies(ScalarOp::select);
}

void limit_index(InputUse& use, int64_t limit) {
  if (limit > 0 && (use.index_limit == 0 || limit < use.index_limit)) use.index_limit = limit;
}

/// Hands what is known of a node on to its operands.
void pass_back(const Graph& graph, ValueId value, bool is_required, std::vector<InputUse>& uses) {
  const Node& node = graph[value];
  const InputUse own = uses[value];
  for (const ValueId operand : node.operands) {
    // A count of the elements that pass a test, as in NonZero, leaves those free.
    if (own.decides_shapes && node.type.dtype != DType::boolean) {
      uses[operand].decides_shapes = true;
    }
    if (!keeps_values(node) || graph[operand].type.dtype == DType::boolean) continue;
    uses[operand].thresholds.insert(own.thresholds.begin(), own.thresholds.end());
    limit_index(uses[operand], own.index_limit);
    uses[operand].terms = std::max(uses[operand].terms, own.terms);
  }
  if (node.is<Contraction>()) {
    int64_t& terms = uses[node.operands[1]].terms;
    terms = std::max<int64_t>(terms, element_count(reduced_extents(node)));
  }
  if (node.applies(ScalarOp::equal) || (node.applies(ScalarOp::less) && !is_required)) {
    for (const size_t side : {0, 1}) {
      const std::optional<double> other = scalar_of(graph[node.operands[1 - side]]);
      if (other && std::isfinite(*other)) uses[node.operands[side]].thresholds.insert(*other);
    }
  }
  if (is_required && node.applies(ScalarOp::less) &&
      is_integer(graph[node.operands[0]].type.dtype)) {
    const double limit = scalar_of(graph[node.operands[1]]).value_or(0);
    limit_index(uses[node.operands[0]], std::llround(std::clamp(limit, 0.0, 0x1p53)));
  }
}

}  // namespace

Uses uses_in(const Traced& traced) {
  const Graph& graph = traced.graph;
  const std::vector<bool> is_required = needed_for(graph, {});
  std::vector<InputUse> all(graph.size());
  for (const ValueId value : traced.needed_values) all[value].decides_shapes = true;
  for (ValueId value = graph.size(); value-- > 0;) pass_back(graph, value, is_required[value], all);
  Uses uses;
  for (const ValueId input : graph.inputs()) {
    InputUse& use = uses.inputs[graph[input].name] = all[input];
    use.decides_shapes = use.decides_shapes && graph[input].type.dtype != DType::boolean;
  }
  for (const Graph* own : graphs_in(graph)) {
    for (const Node& node : own->nodes()) {
      const std::optional<size_t> axis = scan_axis(node);
      const int64_t terms = axis ? node.shape()[*axis] : element_count(reduced_extents(node));
      if (combiner_of(node) == ScalarOp::add) uses.longest_sum = std::max(uses.longest_sum, terms);
      uses.has_products = uses.has_products || node.is<Contraction>();
      uses.has_extrema = uses.has_extrema || node.is<Sort>() ||
                         combiner_of(node) == ScalarOp::max || combiner_of(node) == ScalarOp::min;
      uses.sorts = uses.sorts || node.is<Sort>();
      uses.has_exponentials = uses.has_exponentials || node.applies(ScalarOp::exp);
    }
  }
  return uses;
}

}  // namespace veritune::diagnose
