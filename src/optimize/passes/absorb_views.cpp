#include <algorithm>

#include "optimize/passes/passes.h"
#include "optimize/passes/reshaping.h"
#include "optimize/passes/rewrite.h"

namespace veritune {
namespace {

/// How to read `from` for each element of its reshape `to`, if that only splits axes.
std::optional<Access> splitting(const Extents& from, const Extents& to) {
  Access access(from.size());
  for (const AxisGroup& group : reshape_groups(from, to)) {
    if (group.from.size() != 1) return std::nullopt;
    Affine& index = access[group.from[0]];
    for (const size_t axis : group.to) index = index * to[axis] + Affine::variable(axis);
  }
  return access;
}

/// Whether it has no padding, and each of its rows is a segment of one of its operand's.
bool keeps_rows(Value view) {
  const Access& access = view.node().as<View>()->access;
  const Extents shape = view.operand(0).shape();
  return view.rank() > 0 && stays_inside(access, shape, ranges_of(view.shape())) &&
         flatten(access, dense_strides(shape)).coefficient(view.rank() - 1).is(1);
}

class Absorber {
 public:
  explicit Absorber(const Graph& graph) : graph_(graph), rewriter_(graph) {}

  Graph run() {
    return rewriter_.run([&](ValueId old) {
      const Node& node = graph_[old];
      if (node.is<Contraction>()) return read_through(node, rewriter_.operands(old));
      const bool moves = node.is<Reshape>() || node.is<View>();
      const std::optional<Value> merged = moves && rewriter_.is_private(node.operands[0])
                                              ? merge(node, rewriter_[node.operands[0]])
                                              : std::nullopt;
      return merged ? *merged : rewriter_.copy(old);
    });
  }

 private:
  /// A Reshape or a View, and the node before it, as one.
  static std::optional<Value> merge(const Node& node, Value source) {
    const Node& before = source.node();
    const std::optional<Access> access =
        node.is<View>() ? node.as<View>()->access : splitting(before.shape(), node.shape());
    if (!access || !stays_inside(*access, before.shape(), ranges_of(node.shape()))) {
      return std::nullopt;
    }
    if (const auto* inner = before.as<View>()) {
      return view(source.operand(0), node.shape(), substitute(inner->access, *access), inner->fill);
    }
    const size_t rank = node.shape().size();
    const bool is_same_size = element_count(node.shape()).is(element_count(before.shape()));
    if (!node.is<View>() || !before.is<Contraction>() || !is_same_size ||
        !std::ranges::is_permutation(*access, identity_access(rank)) || !keeps_last(*access)) {
      return std::nullopt;
    }
    Contraction product = *before.as<Contraction>();
    Access axes = identity_access(rank + product.extents.size());
    std::ranges::copy(*access, axes.begin());
    product = {product.extents, substitute(product.left, axes), substitute(product.right, axes)};
    return source.builder->add(product, {source.operand(0), source.operand(1)}, node.type);
  }

  static bool keeps_last(const Access& access) {
    return !access.empty() && access.back() == Affine::variable(access.size() - 1);
  }

  Value read_through(const Node& node, Values factors) {
    Contraction product = *node.as<Contraction>();
    const std::vector<Interval> ranges = ranges_of(concatenate(node.shape(), product.extents));
    for (size_t side = 0; side < factors.size(); ++side) {
      Value& factor = factors[side];
      Access& access = side == 0 ? product.left : product.right;
      if (!factor.node().is<View>() || !keeps_rows(factor) ||
          !stays_inside(access, factor.shape(), ranges)) {
        continue;
      }
      access = substitute(factor.node().as<View>()->access, access);
      factor = factor.operand(0);
    }
    return rewriter_.builder().add(product, factors, node.type);
  }

  const Graph& graph_;
  Rewriter rewriter_;
};

}  // namespace

Graph absorb_views(const Graph& graph) {
  return Absorber(graph).run();
}

}  // namespace veritune
