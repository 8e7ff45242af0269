// A weight is packed when it is compiled. A factor that is computed, such as the values of one of
// attention's heads, may have short rows that lie far apart, and so fall into few sets of a cache.
// And a long window meets its padding in most tiles, each of whose loads would need a test.
#include <algorithm>
#include <utility>

#include "graph/indexing.h"
#include "graph/kernel/windows.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"

namespace veritune {
namespace {

/// With fewer rows to read it, or fewer terms, the copy costs more than it saves.
constexpr int64_t least_packed_rows = 128;
constexpr int64_t least_packed_terms = 128;

/// The product's axes that its second factor follows, in the order in which it is best stored.
/// Nothing if it lies well enough already.
std::optional<std::vector<size_t>> packed_axes(const Graph& graph, const Node& node) {
  const auto* product = node.as<Contraction>();
  if (product == nullptr || graph.is_constant(node.operands[1]) || product->extents.size() != 1 ||
      node.shape().empty() || node.shape().back().is_open()) {
    return std::nullopt;
  }
  const size_t term = node.shape().size();
  const size_t column = term - 1;
  const Extents& source = graph[node.operands[1]].shape();
  const Extents axes = concatenate(node.shape(), product->extents);
  const Affine position = flatten(product->right, dense_strides(source));
  const Extent pitch = position.coefficient(term);
  std::vector<size_t> order;
  int64_t rows = 1;
  int64_t copied = axes[term].typical() * axes[column].typical();
  for (size_t axis = 0; axis < column; ++axis) {
    const bool is_followed = uses(product->right, axis);
    (is_followed ? copied : rows) *= axes[axis].typical();
    if (is_followed) order.push_back(axis);
  }
  const bool pays = position.coefficient(column).is(1) &&
                    pitch.typical() >= 2 * axes[column].typical() && rows >= least_packed_rows &&
                    axes[term].typical() >= least_packed_terms &&
                    copied <= element_count(source).typical();
  if (!pays || !stays_inside(product->right, source, ranges_of(axes))) return std::nullopt;
  order.insert(order.end(), {term, column});
  return order;
}

Value packed(Value factor, Access& access, const Extents& axes, const std::vector<size_t>& order) {
  Extents shape;
  Access places(axes.size());
  Access own;
  for (const size_t axis : order) {
    places[axis] = Affine::variable(shape.size());
    shape.push_back(axes[axis]);
    own.push_back(Affine::variable(axis));
  }
  return view(factor, shape, substitute(std::exchange(access, own), places));
}

/// With its zeros in memory, along each dimension whose window is too long to unroll.
Value with_padding(Value factor, Access& access, const Extents& axes, size_t rank) {
  const std::vector<Interval> ranges = ranges_of(axes);
  const auto is_long = [&](const Affine::Term& term) {
    return term.variable >= rank && !axes[term.variable].is_open() &&
           axes[term.variable] > longest_unrolled_window;
  };
  for (size_t dimension = 0; dimension < access.size(); ++dimension) {
    const Interval reach = access[dimension].bounds(ranges);
    const Extent extent = factor.shape()[dimension];
    if (reach.within(extent) || reach.low.is_open() ||
        reach.size().typical() > 3 * extent.typical() ||
        std::ranges::none_of(access[dimension].terms(), is_long)) {
      continue;
    }
    factor = slice(factor, dimension, reach.low, reach.size());
    access[dimension] += -reach.low;
  }
  return factor;
}

}  // namespace

Graph pack_factors(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.run([&](ValueId old) {
    const Node& node = graph[old];
    if (!node.is<Contraction>() || node.type.dtype != DType::float32) return rewriter.copy(old);
    Contraction product = *node.as<Contraction>();
    const Extents axes = concatenate(node.shape(), product.extents);
    Values factors = rewriter.operands(old);
    if (!graph.is_constant(node.operands[0])) {
      factors[0] = with_padding(factors[0], product.left, axes, node.shape().size());
    }
    if (const std::optional<std::vector<size_t>> order = packed_axes(graph, node)) {
      factors[1] = packed(factors[1], product.right, axes, *order);
    }
    return rewriter.builder().add(product, factors, node.type);
  });
}

}  // namespace veritune
