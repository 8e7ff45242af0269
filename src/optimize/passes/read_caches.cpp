// Between a cache and attention's products, exporters repeat it for each head of a group, transpose
// it and scale it. Each of those would copy all of it for every token.
#include <algorithm>
#include <cmath>

#include "optimize/passes/passes.h"
#include "optimize/passes/reshaping.h"
#include "optimize/passes/rewrite.h"

namespace veritune {
namespace {

/// The way from a factor back to a cache.
struct Trail {
  ValueId cache;
  std::vector<ValueId> moves = {};
  double scale = 1;
  int64_t group = 1;  ///< how often it is repeated
};

bool appends_to_input(const Graph& graph, const Node& node) {
  if (!node.is<Concat>()) return false;
  const Node& first = graph[node.operands[0]];
  return (first.is<View>() ? graph[first.operands[0]] : first).is<Input>();
}

std::optional<Trail> trail_of(const Graph& graph, ValueId factor) {
  constexpr size_t longest = 16;
  Trail trail{factor};
  for (size_t length = 0; length < longest; ++length) {
    const Node& node = graph[trail.cache];
    if (appends_to_input(graph, node)) return trail;
    if (node.is<Reshape>() || node.is<View>()) {
      trail.moves.push_back(trail.cache);
    } else if (node.applies(ScalarOp::mul) && node.type.dtype == DType::float32 &&
               trail.scale == 1) {
      // The other factor must neither overflow with it, nor lose much of its range.
      trail.scale = scalar_of(graph[node.operands[1]]).value_or(0);
      if (!(trail.scale >= 0x1p-8 && trail.scale <= 1)) return std::nullopt;
    } else {
      return std::nullopt;
    }
    for (size_t axis = 0; node.is<View>() && axis < node.shape().size(); ++axis) {
      const Extent extent = node.shape()[axis];
      if (!extent.is_open() && !uses(node.as<View>()->access, axis)) trail.group *= extent;
    }
    trail.cache = node.operands[0];
  }
  return std::nullopt;
}

/// The indices into the cache of what `access` reads from the factor.
std::optional<Access> along(const Graph& graph, const Trail& trail, Access access,
                            const Extents& axes) {
  const std::vector<Interval> ranges = ranges_of(axes);
  for (const ValueId move : trail.moves) {
    const std::optional<Access> earlier = before_move(graph, graph[move], access, ranges);
    if (!earlier) return std::nullopt;
    access = *earlier;
  }
  return access;
}

class CacheReader {
 public:
  explicit CacheReader(const Graph& graph) : graph_(graph), rewriter_(graph) {}

  Graph run() {
    return rewriter_.run([&](ValueId old) {
      const Node& node = graph_[old];
      const std::optional<Trail> trail =
          node.is<Contraction>() ? trail_of(graph_, node.operands[1]) : std::nullopt;
      std::optional<Value> result = trail ? as_it_is(node, *trail) : std::nullopt;
      if (trail && !result) result = by_groups(node, *trail);
      return result ? *result : rewriter_.copy(old);
    });
  }

 private:
  Value first_factor(const Node& node, const Trail& trail) {
    const Value factor = rewriter_[node.operands[0]];
    return trail.scale == 1 ? factor : factor * trail.scale;
  }

  std::optional<Value> as_it_is(const Node& node, const Trail& trail) {
    Contraction product = *node.as<Contraction>();
    const std::optional<Access> access =
        along(graph_, trail, product.right, concatenate(node.shape(), product.extents));
    if (!access) return std::nullopt;
    product.right = *access;
    return rewriter_.builder().add(product, {first_factor(node, trail), rewriter_[trail.cache]},
                                   node.type);
  }

  /// For a result of [..., head, row, column], whose first factor is [..., head, row, term].
  std::optional<Value> by_groups(const Node& node, const Trail& trail) {
    Contraction product = *node.as<Contraction>();
    Extents shape = node.shape();
    Extents rows = graph_[node.operands[0]].shape();
    if (shape.size() < 3 || rows.size() != shape.size() || trail.group < 2) return std::nullopt;
    const size_t head = shape.size() - 3;
    const std::optional<Extent> groups = exact_quotient(shape[head], trail.group);
    for (const size_t axis : {head, head + 1}) {
      if (dimension_following(product.left, axis) != axis || !rows[axis].is(shape[axis])) {
        return std::nullopt;
      }
    }
    if (!groups || uses(product.right, head + 1)) return std::nullopt;
    // With the rows' variable standing for a head's place in its group, nothing may depend on that.
    Extents axes = concatenate(shape, product.extents);
    Access split = identity_access(axes.size());
    split[head] = split[head] * trail.group + split[head + 1];
    axes[head] = *groups;
    axes[head + 1] = trail.group;
    const std::optional<Access> access =
        along(graph_, trail, substitute(product.right, split), axes);
    if (!access || uses(*access, head + 1)) return std::nullopt;
    product.right = *access;
    for (Extents* own : {&shape, &rows}) {
      (*own)[head] = *groups;
      (*own)[head + 1] *= trail.group;
    }
    const Values factors{reshape(first_factor(node, trail), rows), rewriter_[trail.cache]};
    return reshape(rewriter_.builder().add(product, factors, {node.type.dtype, shape}),
                   node.shape());
  }

  const Graph& graph_;
  Rewriter rewriter_;
};

}  // namespace

Graph read_caches(const Graph& graph) {
  return CacheReader(graph).run();
}

}  // namespace veritune
