#include "optimize/sensitivity.h"

#include <algorithm>
#include <bit>

#include "graph/traits.h"

namespace veritune {
namespace {

/// LeakyRelu and its kin compare, but their two branches meet.
bool only_picks_a_branch(const StageMap& map, ValueId comparison) {
  const Graph& graph = map.graph();
  return !map.is_output(comparison) &&
         std::ranges::all_of(map.users(comparison), [&](ValueId user) {
           const Node& node = graph[user];
           return node.applies(Function::select) && !graph.is_constant(node.operands[1]) &&
                  !graph.is_constant(node.operands[2]);
         });
}

bool magnifies(const StageMap& map, ValueId user, ValueId operand) {
  const Node& node = map.graph()[user];
  if (node.applies(Function::less)) return !only_picks_a_branch(map, user);
  return is_discontinuous(map.graph(), node) || node.is<Repeat>() || node.applies(Function::sqrt) ||
         node.applies(Function::log) || node.applies(Function::pow) ||
         (node.applies(Function::div) && node.operands[1] == operand);
}

/// After these, a zero is no more special than any other number.
bool mixes(const Node& node, const Shape& image) {
  const int64_t terms = element_count(reduced_extents(node));
  const bool spans_the_image = terms % (image[1] * image[2]) == 0 && terms != image[3];
  return node.is<Contraction>() || node.applies(Function::exp) || node.applies(Function::less) ||
         (node.is<Reduce>() && spans_the_image);
}

}  // namespace

bool may_sum_exactly(const Tensor& weights) {
  return std::ranges::all_of(weights.elements<float>(),
                             [](float x) { return std::bit_cast<uint32_t>(x) % (1 << 12) == 0; });
}

bool needs_exact_zeros(const StageMap& map, ValueId image) {
  const Graph& graph = map.graph();
  std::set<ValueId> seen;
  for (std::vector pending{image}; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    for (const ValueId user : map.users(value)) {
      if (magnifies(map, user, value)) return true;
      if (!mixes(graph[user], graph[image].shape()) && seen.insert(user).second) {
        pending.push_back(user);
      }
    }
  }
  return false;
}

}  // namespace veritune
