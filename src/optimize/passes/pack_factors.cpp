// A weight is packed when it is compiled. A factor that is computed, such as the values of one of
// attention's heads, may have short rows that lie far apart, and so fall into few sets of a cache.
// So do long rows at an even number of lines, and the channels of an NCHW input. And a long window
// meets its padding in most tiles, each of whose loads would need a test.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "graph/indexing.h"
#include "graph/kernel/windows.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

/// With fewer rows to read it, or fewer terms, the copy costs more than it saves.
constexpr int64_t least_packed_rows = 128;
constexpr int64_t least_packed_terms = 128;
/// The same, where only its pitch is at fault.
constexpr int64_t least_spread_rows = 384;
/// A row of up to so many elements is one panel, which is read straight through.
constexpr int64_t widest_panel = 2 * cache_line;

/// Those made so far, by their source, access and shape, so that products can share them.
using Copies = std::map<std::tuple<ValueId, Access, Access>, Value>;

Value shared_copy(Copies& copies, Value source, const Extents& shape, const Access& access) {
  const auto [entry, is_new] =
      copies.try_emplace({source.id, access, {shape.begin(), shape.end()}});
  if (is_new) entry->second = view(source, shape, access);
  return entry->second;
}

/// An odd number of lines, so that no vector straddles two, and a panel's rows use every set of a
/// cache.
int64_t odd_pitch(int64_t length) {
  return (ceil_div(length, cache_line) | 1) * cache_line;
}

/// How a product's second factor is best stored.
struct Layout {
  std::vector<size_t> order;  ///< the product's axes that it follows
  int64_t pitch;              ///< of its rows. Nothing reads what lies between them.
};

/// Nothing if it lies well enough already. A factor that `is_copied` anyway is spread for free.
std::optional<Layout> better_layout(const Graph& graph, const Node& node, bool is_copied) {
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
  const int64_t pitch = position.coefficient(term).typical();
  const int64_t columns = axes[column];
  std::vector<size_t> order;
  int64_t rows = 1;
  int64_t copied = axes[term].typical() * columns;
  for (size_t axis = 0; axis < column; ++axis) {
    const bool is_followed = uses(product->right, axis);
    (is_followed ? copied : rows) *= axes[axis].typical();
    if (is_followed) order.push_back(axis);
  }
  const bool is_sparse = pitch >= 2 * columns && axes[term].typical() >= least_packed_terms;
  const bool spreads = columns > widest_panel && (is_copied || rows >= least_spread_rows);
  const bool collides = pitch >= columns && pitch != odd_pitch(pitch);
  const bool pays = position.coefficient(column).is(1) && rows >= least_packed_rows &&
                    (is_sparse || (spreads && collides)) &&
                    copied <= element_count(source).typical();
  if (!pays || !stays_inside(product->right, source, ranges_of(axes))) return std::nullopt;
  order.insert(order.end(), {term, column});
  return Layout{order, spreads ? odd_pitch(columns) : columns};
}

Value packed(Copies& copies, Value factor, Access& access, const Extents& axes,
             const Layout& layout, bool is_copied) {
  Extents shape;
  Access places(axes.size());
  Access own;
  for (const size_t axis : layout.order) {
    places[axis] = Affine::variable(shape.size());
    shape.push_back(axes[axis]);
    own.push_back(Affine::variable(axis));
  }
  shape.back() = layout.pitch;
  if (element_count(shape).typical() > max_elements) return factor;
  const Access read = substitute(std::exchange(access, own), places);
  if (!is_copied) return shared_copy(copies, factor, shape, read);
  // The margin may now hold any of the source's values, which no product reads.
  const View copy = *factor.node().as<View>();
  return view(factor.operand(0), shape, substitute(copy.access, read), copy.fill);
}

/// The dimension of the first factor that holds the product's channels, if they lie far apart,
/// and if each element takes part in enough multiplications to pay for a copy.
std::optional<size_t> scattered_channels(const Graph& graph, const Node& node) {
  constexpr int64_t least_channels = 32;
  constexpr int64_t least_pitch = 512;
  constexpr int64_t least_uses = 256;
  const Contraction& product = *node.as<Contraction>();
  const Shape source = graph[node.operands[0]].shape().typical();
  const Shape axes = concatenate(node.shape(), product.extents).typical();
  const double uses = std::accumulate(axes.begin(), axes.end(), 1.0, std::multiplies()) /
                      real(element_count(source));
  if (uses < least_uses) return std::nullopt;
  for (size_t dimension = source.size(); dimension-- > 0;) {
    const auto terms = product.left[dimension].terms();
    if (terms.size() != 1 || terms[0].variable < node.shape().size()) continue;
    const bool is_scattered = axes[terms[0].variable] >= least_channels &&
                              dense_strides(source)[dimension] >= least_pitch;
    return is_scattered ? std::optional(dimension) : std::nullopt;
  }
  return std::nullopt;
}

/// With those channels last, and with its zeros in memory along each dimension whose window is too
/// long to unroll.
Value rearranged(Copies& copies, Value factor, Access& access, const Extents& axes, size_t rank,
                 std::optional<size_t> channels) {
  const std::vector<Interval> ranges = ranges_of(axes);
  const auto is_long = [&](const Affine::Term& term) {
    return term.variable >= rank && !axes[term.variable].is_open() &&
           axes[term.variable] > longest_unrolled_window;
  };
  std::vector<size_t> order(access.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](size_t dimension) { return dimension != channels; });
  Extents shape;
  Access places(access.size());
  Access own;
  for (const size_t dimension : order) {
    const Interval reach = access[dimension].bounds(ranges);
    const Extent extent = factor.shape()[dimension];
    const bool is_padded = !reach.within(extent) && !reach.low.is_open() &&
                           reach.size().typical() <= 3 * extent.typical() &&
                           std::ranges::any_of(access[dimension].terms(), is_long);
    const Extent first = is_padded ? reach.low : Extent(0);
    places[dimension] = Affine::variable(shape.size()) + first;
    shape.push_back(is_padded ? reach.size() : extent);
    own.push_back(access[dimension] - first);
  }
  if (shape == factor.shape() && places == identity_access(places.size())) return factor;
  if (element_count(shape).typical() > max_elements) return factor;
  access = own;
  return shared_copy(copies, factor, shape, places);
}

}  // namespace

Graph pack_factors(const Graph& graph) {
  Rewriter rewriter(graph);
  Copies copies;
  return rewriter.run([&](ValueId old) {
    const Node& node = graph[old];
    if (!node.is<Contraction>() || node.type.dtype != DType::float32) return rewriter.copy(old);
    Contraction product = *node.as<Contraction>();
    const Extents axes = concatenate(node.shape(), product.extents);
    Values factors = rewriter.operands(old);
    if (!graph.is_constant(node.operands[0])) {
      factors[0] = rearranged(copies, factors[0], product.left, axes, node.shape().size(),
                              scattered_channels(graph, node));
    }
    const bool is_copied = factors[1].node().is<View>() && rewriter.is_private(node.operands[1]);
    if (const std::optional<Layout> layout = better_layout(graph, node, is_copied)) {
      factors[1] = packed(copies, factors[1], product.right, axes, *layout, is_copied);
    }
    return rewriter.builder().add(product, factors, node.type);
  });
}

}  // namespace veritune
