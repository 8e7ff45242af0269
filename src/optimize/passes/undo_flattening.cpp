// Frameworks merge the leading axes for a matrix product, and split them again after it. A merged
// axis fixes the order of its parts in memory, which then costs transpositions.
#include <algorithm>

#include "optimize/passes/passes.h"
#include "optimize/passes/reshaping.h"
#include "optimize/passes/rewrite.h"

namespace veritune {
namespace {

bool merges_axes(const Extents& from, const Extents& to) {
  return std::ranges::any_of(reshape_groups(from, to),
                             [](const AxisGroup& group) { return group.from.size() > 1; });
}

class Unflattener {
 public:
  explicit Unflattener(const Graph& graph) : graph_(graph), rewriter_(graph) {}

  Graph run() {
    return rewriter_.run([&](ValueId old) {
      const Node& node = graph_[old];
      if (!node.is<Reshape>() && !node.is<View>()) return rewriter_.copy(old);
      std::optional<Value> better = as_one_view(old);
      if (!better && node.is<Reshape>()) better = with_rows_split(node.operands[0], node.shape());
      return better ? *better : rewriter_.copy(old);
    });
  }

 private:
  /// A chain of moves that copies anyway, as one view of what it was before axes were merged.
  std::optional<Value> as_one_view(ValueId old) {
    constexpr int longest_chain = 16;
    const Node& last = graph_[old];
    if (last.is<Reshape>() &&
        !(graph_[last.operands[0]].is<View>() && rewriter_.is_private(last.operands[0]))) {
      return std::nullopt;
    }
    const std::vector<Interval> ranges = ranges_of(last.shape());
    Access access = identity_access(ranges.size());
    ValueId source = old;
    bool has_unmerged = false;
    for (int length = 0; length < longest_chain; ++length) {
      const Node& node = graph_[source];
      if (!node.is<Reshape>() && !node.is<View>()) break;
      const Extents& before = graph_[node.operands[0]].shape();
      if (element_count(before).is(0)) break;
      const std::optional<Access> earlier = before_move(graph_, node, access, ranges);
      if (!earlier) break;
      has_unmerged = has_unmerged || (node.is<Reshape>() && merges_axes(before, node.shape()));
      access = *earlier;
      source = node.operands[0];
    }
    if (!has_unmerged) return std::nullopt;
    return view(rewriter_[source], last.shape(), access);
  }

  /// A product of flattened rows, with its epilogue, computed in the shape that it is given next.
  std::optional<Value> with_rows_split(ValueId old, const Extents& shape, int depth = 0) {
    constexpr int longest_epilogue = 4;
    const Node& node = graph_[old];
    if (!rewriter_.is_private(old) || node.shape().size() != 2 || shape.size() <= 2 ||
        !shape.back().is(node.shape().back()) ||
        !element_count(shape).is(element_count(node.shape())) || depth > longest_epilogue) {
      return std::nullopt;
    }
    if (node.is<Contraction>()) return product_in(shape, node);
    if (!node.is<Elementwise>()) return std::nullopt;
    const std::optional<Value> first = with_rows_split(node.operands[0], shape, depth + 1);
    if (!first) return std::nullopt;
    Values operands{*first};
    for (const ValueId other : std::span(node.operands).subspan(1)) {
      const auto own = shape_before_reshape(graph_[other].shape(), shape, node.shape());
      if (!own) return std::nullopt;
      const auto* constant = graph_[other].as<Constant>();
      operands.push_back(constant != nullptr
                             ? rewriter_.builder().constant(constant->value.reshaped(*own))
                             : reshape(rewriter_[other], *own));
    }
    rewriter_.builder().origin = node.origin;
    return rewriter_.builder().add(node.operation, operands, {node.type.dtype, shape});
  }

  std::optional<Value> product_in(const Extents& shape, const Node& node) {
    const Contraction& product = *node.as<Contraction>();
    const Node& rows = graph_[node.operands[0]];
    if (!rows.is<Reshape>() || product.extents.size() != 1 || uses(product.right, 0) ||
        product.left != Access{Affine::variable(0), Affine::variable(2)} ||
        rows.shape() != Extents{node.shape()[0], product.extents[0]}) {
      return std::nullopt;
    }
    const Affine column = Affine::variable(shape.size() - 1);
    const Affine term = Affine::variable(shape.size());
    Extents split = shape;
    split.back() = product.extents[0];
    Access left = identity_access(shape.size());
    left.back() = term;
    rewriter_.builder().origin = node.origin;
    return rewriter_.builder().add(
        Contraction{product.extents, left, substitute(product.right, Access{0, column, term})},
        {reshape(rewriter_[rows.operands[0]], split), rewriter_[node.operands[1]]},
        {node.type.dtype, shape});
  }

  const Graph& graph_;
  Rewriter rewriter_;
};

}  // namespace

Graph undo_flattening(const Graph& graph) {
  return Unflattener(graph).run();
}

}  // namespace veritune
