#include "optimize/fusion/fusion.h"

#include <algorithm>

#include "graph/kernel/attention.h"
#include "graph/traits.h"

namespace veritune {
namespace {

/// Enough for Softmax or a normalisation with a stage before and after it.
constexpr size_t most_row_stages = 6;
constexpr size_t most_fused_nodes = 48;
/// Next to a product, the rounding of a longer row could hide a loss of precision from the check.
constexpr int64_t longest_normalized_row = 1024;
constexpr double most_covering_probes = 16;

/// How a stage reads its operands, which decides what it is worth fusing with.
enum class Pattern : uint8_t { rowwise, pool, convolution, depthwise, pointwise, product, other };

Pattern pattern_of(const Graph& graph, const Node& node) {
  // A probe could not tell what a comparison of two inexact results should give.
  if (node.is<Elementwise>()) {
    return is_discontinuous(graph, node) ? Pattern::other : Pattern::rowwise;
  }
  if (!node.reduces() || node.shape().empty() || has_narrow_factors(graph, node)) {
    return Pattern::other;
  }
  const Extents axes = concatenate(node.shape(), reduced_extents(node));
  const Access access = access_of(graph, node, 0);
  const bool slides = std::ranges::any_of(access, [&](const Affine& index) {
    const auto moves = [&](const Affine::Term& term) {
      return !surely_at_most(axes[term.variable], 1);
    };
    return std::ranges::count_if(index.terms(), moves) > 1;
  });
  if (node.is<Reduce>()) return slides ? Pattern::pool : Pattern::rowwise;
  if (!graph[node.operands[1]].is<Constant>()) return Pattern::product;
  const size_t last = node.shape().size() - 1;
  if (!uses(access_of(graph, node, 1), last)) return Pattern::other;
  if (slides) return uses(access, last) ? Pattern::depthwise : Pattern::convolution;
  return uses(access, last) ? Pattern::other : Pattern::pointwise;
}

Stages joined(const Partition& parts) {
  Stages all;
  for (const Stages& part : parts) all.insert(part.begin(), part.end());
  return all;
}

class Fuser {
 public:
  explicit Fuser(const StageMap& map) : map_(map), graph_(map.graph()) {}

  /// Without the unfused one.
  std::vector<Partition> ending_at(ValueId last) const {
    switch (pattern(last)) {
      case Pattern::rowwise: return rows_after_product(last);
      case Pattern::pointwise:
        return feeder({last}, Pattern::rowwise) ? product_after_rows(last) : separable(last);
      case Pattern::product: return attention(last);
      case Pattern::pool:
        if (const auto convolution = feeder({last}, Pattern::convolution)) {
          return {{{*convolution, last}}};
        }
        return {};
      default: return blocks(last);
    }
  }

 private:
  Pattern pattern(ValueId stage) const {
    const std::vector<ValueId>& members = map_.members(stage);
    if (std::ranges::any_of(members, [&](ValueId it) { return graph_[it].is<Gather>(); })) {
      return Pattern::other;
    }
    for (const ValueId member : members) {
      const Pattern own = pattern_of(graph_, graph_[member]);
      if (own != Pattern::rowwise) return own;
    }
    return Pattern::rowwise;
  }

  /// Whether `group` has room for a stage that it reads, and nothing else needs that.
  bool can_take(const Stages& group, ValueId producer) const {
    if (map_.stage_of(producer) != producer || group.contains(producer)) return false;
    size_t nodes = map_.members(producer).size();
    for (const ValueId stage : group) nodes += map_.members(stage).size();
    const auto in_group = [&](ValueId user) { return group.contains(map_.stage_of(user)); };
    return nodes <= most_fused_nodes && !map_.is_output(producer) &&
           std::ranges::all_of(map_.users(producer), in_group);
  }

  std::optional<ValueId> producer(const Stages& group, Pattern wanted) const {
    Stages found;
    for (const ValueId stage : group) {
      for (const ValueId member : map_.members(stage)) {
        for (const ValueId operand : graph_[member].operands) {
          if (can_take(group, operand) && pattern(operand) == wanted) found.insert(operand);
        }
      }
    }
    return found.empty() ? std::nullopt : std::optional(*found.begin());
  }

  /// The stage that only the reduction of the group's first stage reads.
  std::optional<ValueId> feeder(const Stages& group, Pattern wanted, size_t operand = 0) const {
    const ValueId source = map_.reduction(*group.begin())->operands[operand];
    const bool fits =
        can_take(group, source) && map_.users(source).size() == 1 && pattern(source) == wanted;
    return fits ? std::optional(source) : std::nullopt;
  }

  Stages rows_ending_at(ValueId last) const {
    Stages group{last};
    while (group.size() < most_row_stages) {
      const std::optional<ValueId> next = producer(group, Pattern::rowwise);
      if (!next) break;
      group.insert(*next);
    }
    return group;
  }

  /// Whether they divide by a root of sums along the last axis, as LayerNorm and RMSNorm do.
  bool normalizes(const Stages& rows) const {
    bool has_root = false;
    for (const ValueId stage : rows) {
      const Node* sum = map_.reduction(stage);
      if (sum == nullptr) continue;
      const Extents& shape = graph_[sum->operands[0]].shape();
      if (shape.empty()) return false;
      const bool takes_rows = sum->sums() && sum->type.dtype == DType::float32 &&
                              reduced_extents(*sum) == Extents{shape.back()} &&
                              uses({access_of(graph_, *sum, 0).back()}, sum->shape().size());
      if (!takes_rows || !surely_at_most(shape.back(), longest_normalized_row)) return false;
      has_root = has_root || std::ranges::any_of(map_.members(stage), [&](ValueId it) {
                   return graph_[it].applies(ScalarOp::sqrt);
                 });
    }
    return has_root;
  }

  std::vector<Partition> rows_after_product(ValueId last) const {
    const Stages rows = rows_ending_at(last);
    const std::optional<ValueId> product = producer(rows, Pattern::pointwise);
    // One that follows a depthwise convolution has more to gain from that.
    if (!product || !normalizes(rows) || !separable(*product).empty()) return {{rows}};
    const int64_t terms = element_count(reduced_extents(*map_.reduction(*product))).typical();
    const double covered = terms_in_normalized_row(graph_[*product].shape().back().typical());
    if (static_cast<double>(terms) > most_covering_probes * covered) return {{rows}};
    const Partition parts{{*product}, rows};
    return {{joined(parts)}, parts};
  }

  std::vector<Partition> product_after_rows(ValueId product) const {
    const ValueId factor = map_.reduction(product)->operands[0];
    const Stages rows = rows_ending_at(factor);
    // The check reaches each term of the product through a normalisation's shift.
    const auto takes_weight = [&](ValueId value, ScalarOp op) {
      const Node& node = graph_[value];
      if (!node.applies(op)) return false;
      const Node& weight = graph_[node.operands[1]];
      return weight.is<Constant>() && !weight.shape().empty() &&
             weight.shape().back().is(node.shape().back());
    };
    if (!normalizes(rows) || !takes_weight(factor, ScalarOp::add) ||
        !takes_weight(graph_[factor].operands[0], ScalarOp::mul) ||
        graph_[factor].operands[1] == graph_[graph_[factor].operands[0]].operands[1]) {
      return {};
    }
    const Partition parts{rows, {product}};
    return {{joined(parts)}, parts};
  }

  /// A depthwise convolution before a pointwise one, and before that one that expands its input.
  std::vector<Partition> separable(ValueId project) const {
    const std::optional<ValueId> depthwise = feeder({project}, Pattern::depthwise);
    if (!depthwise) return {};
    const Stages pair{*depthwise, project};
    std::optional<ValueId> expand = feeder(pair, Pattern::pointwise);
    if (!expand) expand = feeder(pair, Pattern::convolution);
    const auto size_of = [&](ValueId value) {
      return element_count(graph_[value].shape()).typical();
    };
    if (!expand || size_of(*expand) <= 2 * size_of(map_.reduction(*expand)->operands[0])) {
      return {{pair}};
    }
    return {
        {{*expand, *depthwise, project}}, {{*expand}, pair}, {{*expand, *depthwise}, {project}}};
  }

  /// The products of blocks of nibbles, and the sum over those blocks.
  std::vector<Partition> blocks(ValueId sum) const {
    if (map_.reduction(sum) == nullptr) return {};
    const std::optional<ValueId> blocks = feeder({sum}, Pattern::other);
    const Node* product = blocks ? map_.reduction(*blocks) : nullptr;
    if (!blocks || product == nullptr || !has_nibble_factor(graph_, *product)) return {};
    return {{{*blocks, sum}}};
  }

  /// Two products with a Softmax between them, and the transposition of the keys.
  std::vector<Partition> attention(ValueId values) const {
    const std::optional<ValueId> weights = feeder({values}, Pattern::rowwise);
    if (!weights || graph_[values].type.dtype != DType::float32) return {};
    const Stages softmax = rows_ending_at(*weights);
    const std::optional<ValueId> scores = producer(softmax, Pattern::product);
    if (!scores || *scores > *softmax.begin()) return {};
    Partition parts{{*scores}, softmax, {values}};
    const Stages fused = joined(parts);
    if (!as_attention(map_.extract(fused).kernel.graph)) return {};
    const std::optional<ValueId> keys = feeder({*scores}, Pattern::other, 1);
    if (!keys || !graph_[*keys].is<View>()) return {{fused}, parts};
    parts.insert(parts.begin(), Stages{*keys});
    return {{joined(parts)}, {{*keys}, fused}, parts};
  }

  const StageMap& map_;
  const Graph& graph_;
};

}  // namespace

std::vector<Partition> fusions_ending_at(const StageMap& map, ValueId last) {
  std::vector<Partition> partitions = Fuser(map).ending_at(last);
  Partition unfused;
  for (const ValueId stage : partitions.empty() ? Stages{last} : joined(partitions[0])) {
    unfused.push_back({stage});
  }
  std::erase(partitions, unfused);
  partitions.push_back(unfused);
  return partitions;
}

}  // namespace veritune
