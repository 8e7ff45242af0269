#include "optimize/fusion/generalize.h"

#include <algorithm>
#include <map>

#include "graph/lengths.h"

namespace veritune {
namespace {

/// The dimension of an operand that, with the next, follows the node's `axis` and the next.
/// `nowhere` if the operand moves with neither, and nothing if it moves in another way.
constexpr size_t nowhere = max_rank;
std::optional<size_t> follower_of(const Graph& graph, const Node& node, size_t operand,
                                  size_t axis) {
  Access access = access_of(graph, node, operand);
  if (axis == nowhere || !(uses(access, axis) || uses(access, axis + 1))) return nowhere;
  const Access pair{Affine::variable(axis), Affine::variable(axis + 1)};
  const auto found = std::ranges::search(access, pair);
  if (found.empty()) return std::nullopt;
  const auto own = static_cast<size_t>(found.begin() - access.begin());
  access.erase(found.begin(), found.end());
  const Extents& shape = graph[node.operands[operand]].shape();
  if (uses(access, axis) || uses(access, axis + 1) || !shape[own].is(node.shape()[axis]) ||
      !shape[own + 1].is(node.shape()[axis + 1])) {
    return std::nullopt;
  }
  return own;
}

void join_with_next(Extents& shape, size_t axis) {
  if (axis != nowhere) shape[axis + 1] *= std::exchange(shape[axis], 1);
}

/// With an extent of 1 along `axis`, whose positions the next axis takes over. No element moves.
std::optional<Kernel> with_axes_joined(const Kernel& kernel, size_t axis) {
  const Graph& graph = kernel.graph;
  if (!kernel.enclosing[axis + 1].is(kernel.shape()[axis + 1])) return std::nullopt;
  std::map<ValueId, size_t> axes{{kernel.result(), axis}};
  for (ValueId value = graph.size(); value-- > 0;) {
    const Node& node = graph[value];
    if (node.is<Gather>() || scan_axis(node) || !axes.contains(value)) return std::nullopt;
    for (size_t operand = 0; operand < node.operands.size(); ++operand) {
      const std::optional<size_t> own = follower_of(graph, node, operand, axes[value]);
      if (!own || axes.emplace(node.operands[operand], *own).first->second != *own) {
        return std::nullopt;
      }
    }
  }
  Kernel joined{{}, kernel.weights, kernel.enclosing, kernel.is_reproducible};
  join_with_next(joined.enclosing, axis);
  for (Node node : graph.nodes()) {
    join_with_next(node.type.shape, axes[joined.graph.size()]);
    joined.graph.add(std::move(node));
  }
  joined.graph.add_output("result", kernel.result());
  return joined;
}

}  // namespace

void generalize(Call& call) {
  Kernel& kernel = call.kernel;
  if (!kernel.is_open()) return;
  for (size_t axis = 0; axis + 1 < kernel.shape().size(); ++axis) {
    const Extents pair{kernel.shape()[axis], kernel.shape()[axis + 1]};
    // The last axis has the vectors, and joining it would only trade its masks for the rows'.
    const bool is_last = axis + 2 == kernel.shape().size() && !pair[1].is_open();
    if (!pair.is_open() || pair[0].is(1) || pair[1].is(1) || is_last) continue;
    kernel = with_axes_joined(kernel, axis).value_or(kernel);
  }

  std::set<Extent::Form> distinct;
  for_each_open_extent(kernel.graph, [&](const Extent& it) { distinct.insert(it.form()); });
  for (const Extent& extent : kernel.enclosing) {
    if (extent.is_open()) distinct.insert(extent.form());
  }
  ExtentMap renamed;
  if (const Extent only(*distinct.begin()); distinct.size() == 1 && only.bounds().low > 0) {
    call.lengths = {only};
    const int64_t high = std::min(only.bounds().high, max_elements);
    const Extent own(Symbol{0, only.bounds().low, high, std::min(only.typical(), high)});
    renamed = [own](const Extent& it) { return it.is_open() ? own : it; };
  } else {
    for (const Symbol& symbol : symbols_of(kernel)) call.lengths.emplace_back(symbol);
    renamed = [&](const Extent& it) {
      return it.substitute([&](Symbol symbol) {
        symbol.number = std::ranges::find(call.lengths, Extent(symbol).form(), &Extent::form) -
                        call.lengths.begin();
        return Extent(symbol);
      });
    };
  }
  kernel.graph = map_extents(kernel.graph, renamed);
  std::ranges::transform(kernel.enclosing, kernel.enclosing.begin(), renamed);
}

}  // namespace veritune
