// A reduction reads any layout at no cost, since that only permutes its access. So a contraction
// picks the order that suits its result, and the other nodes follow their operands.
#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "optimize/passes/passes.h"
#include "optimize/passes/reshaping.h"
#include "optimize/passes/rewrite.h"

namespace veritune {
namespace {

/// Axis i in memory is axis `order[i]` of the model's tensor.
using Order = std::vector<size_t>;

Order plain_order(size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

size_t place_of(size_t axis, const Order& order) {
  return std::ranges::find(order, axis) - order.begin();
}

template <class Sequence>
Sequence permuted(const Sequence& sequence, const Order& order) {
  Sequence result;
  for (const size_t axis : order) result.push_back(sequence[axis]);
  return result;
}

Order without_unit_axes(Order order, const Extents& shape) {
  std::erase_if(order, [&](size_t axis) { return shape[axis].is(1); });
  return order;
}

/// For a view that only transposes: the axis of its result that each operand dimension becomes.
std::optional<Order> transposition(const Node& view, const Extents& operand) {
  const Access axes = identity_access(view.shape().size());
  const Access& access = view.as<View>()->access;
  if (!std::ranges::is_permutation(access, axes)) return std::nullopt;
  Order order;
  for (const Affine& index : access) order.push_back(index.terms()[0].variable);
  return permuted(view.shape(), order) == operand ? std::optional(order) : std::nullopt;
}

/// The order of a reshape's result that moves no element of an operand stored in `order`.
std::optional<Order> order_after_reshape(const Extents& from, const Extents& to,
                                         const Order& order) {
  const Order stored = without_unit_axes(order, from);
  if (std::ranges::is_sorted(stored)) return plain_order(to.size());
  std::map<size_t, Order> groups_by_place;
  for (const AxisGroup& group : reshape_groups(from, to)) {
    if (std::ranges::search(stored, group.from).empty()) return std::nullopt;
    groups_by_place[place_of(group.from[0], stored)] = group.to;
  }
  Order result = plain_order(to.size());
  std::erase_if(result, [&](size_t axis) { return !to[axis].is(1); });
  for (const auto& [place, axes] : groups_by_place) {
    result.insert(result.end(), axes.begin(), axes.end());
  }
  return result;
}

/// The order nearest to `stored` in which a reshape moves no element.
Order order_for_reshape(const Extents& from, const Extents& to, const Order& stored) {
  std::vector<AxisGroup> groups = reshape_groups(from, to);
  std::ranges::sort(groups, {}, [&](const auto& it) { return place_of(it.from.back(), stored); });
  Order order = plain_order(from.size());
  std::erase_if(order, [&](size_t axis) { return !from[axis].is(1); });
  for (const AxisGroup& it : groups) order.insert(order.end(), it.from.begin(), it.from.end());
  return order;
}

/// Whether each dimension follows the axis of its own number, or none.
bool keeps_axes(const Access& access, size_t rank) {
  for (size_t dimension = 0; dimension < access.size(); ++dimension) {
    for (const Affine::Term& term : access[dimension].terms()) {
      if (term.variable < rank && term.variable != dimension) return false;
    }
  }
  return access.size() == rank;
}

/// Whether it is an input of open length with more appended, of which a run adds too little to pay
/// for a copy of all.
bool is_cache(Value value) {
  const Graph& graph = value.builder->graph;
  const ValueId storage = storage_of(graph, value.id);
  return extended_input(graph, storage) &&
         graph[storage].shape()[graph[storage].as<Concat>()->axis].is_open();
}

class Layouts {
 public:
  explicit Layouts(const Graph& graph) : graph_(graph), rewriter_(graph) {
    for (const Node& node : graph.nodes()) orders_.push_back(plain_order(node.shape().size()));
  }

  Graph run() {
    return rewriter_.run([&](ValueId old) { return place(old); },
                         [&](ValueId old) { return stored_as(old, plain_order(rank_of(old))); });
  }

 private:
  size_t rank_of(ValueId old) const { return graph_[old].shape().size(); }

  Value place(ValueId old) {
    const Node& node = graph_[old];
    if (node.is<Constant>() || node.is<Result>()) return rewriter_.copy(old);
    if (node.controls()) return place_plainly(old);
    if (node.is<Reshape>()) return place_reshape(old);
    if (!node.is<View>() && !node.reduces()) return place_like_operands(old);
    if (node.is<View>()) {
      const ValueId operand = node.operands[0];
      if (const std::optional<Order> axes = transposition(node, graph_[operand].shape())) {
        orders_[old] = permuted(*axes, orders_[operand]);
        return rewriter_[operand];
      }
    }
    return place_reader(old);
  }

  Value place_plainly(ValueId old) {
    std::vector<Value> operands;
    for (const ValueId operand : graph_[old].operands) {
      operands.push_back(stored_as(operand, plain_order(rank_of(operand))));
    }
    return add(old, graph_[old].operation, operands);
  }

  Value place_reshape(ValueId old) {
    const Node& node = graph_[old];
    const ValueId operand = node.operands[0];
    const Extents& from = graph_[operand].shape();
    Order stored = orders_[operand];
    if (!order_after_reshape(from, node.shape(), stored)) {
      // Others might want the plain order, at the cost of a second copy.
      const std::vector<ValueId>& users = rewriter_.users(old);
      const bool is_factor =
          std::ranges::all_of(users, [&](ValueId it) { return graph_[it].is<Contraction>(); });
      stored = is_factor && !users.empty() ? order_for_reshape(from, node.shape(), stored)
                                           : plain_order(from.size());
    }
    orders_[old] = order_after_reshape(from, node.shape(), stored).value_or(orders_[old]);
    return reshape(stored_as(operand, stored), permuted(node.shape(), orders_[old]));
  }

  /// Sorts axes as they lie in the node's first operand, if all do. Those of extent 1 go first.
  void follow_operand(const Node& node, std::span<size_t> axes) const {
    const Order& stored = orders_[node.operands[0]];
    Shape extents;
    for (const Extent& extent : permuted(graph_[node.operands[0]].shape(), stored)) {
      extents.push_back(extent.is_open() ? 1 + extent.typical() : extent.typical());
    }
    const Affine position =
        flatten(permuted(access_of(graph_, node, 0), stored), dense_strides(extents));
    const auto pitch = [&](size_t axis) { return std::abs(position.coefficient(axis).typical()); };
    if (!std::ranges::all_of(without_unit_axes({axes.begin(), axes.end()}, node.shape()), pitch)) {
      return;
    }
    std::ranges::stable_sort(axes, std::greater(), [&](size_t axis) {
      return node.shape()[axis].is(1) ? std::numeric_limits<int64_t>::max() : pitch(axis);
    });
  }

  Value place_like_operands(ValueId old) {
    const Node& node = graph_[old];
    Order& order = orders_[old];
    for (const ValueId operand : node.operands) {
      const bool leads = node.is<Concat>() || (node.is<Gather>() && operand == node.operands[0]) ||
                         graph_[operand].shape() == node.shape();
      if (leads && std::ranges::is_sorted(order)) order = orders_[operand];
    }
    std::vector<Value> operands;
    for (const ValueId operand : node.operands) {
      operands.push_back(rank_of(operand) == 0 ? rewriter_[operand] : stored_as(operand, order));
    }
    Operation operation = node.operation;
    std::visit(
        [&](auto& kind) {
          if constexpr (requires { kind.axis; }) kind.axis = place_of(kind.axis, order);
        },
        operation);
    return add(old, operation, operands);
  }

  /// A View, Reduce or Contraction.
  Value place_reader(ValueId old) {
    const Node& node = graph_[old];
    Order& order = orders_[old];
    const Access first = access_of(graph_, node, 0);
    if (node.is<Contraction>()) {
      // The axes that run along the weights go last, where they become vector lanes.
      const Access second = access_of(graph_, node, 1);
      const bool has_weights = graph_[node.operands[1]].is<Constant>();
      const auto is_outer = [&](size_t axis) { return !uses(second, axis); };
      if (has_weights) {
        follow_operand(node,
                       {order.begin(), std::ranges::stable_partition(order, is_outer).begin()});
      }
    } else if (node.is<View>() && !keeps_axes(first, order.size())) {
      follow_operand(node, order);
    } else if (first.size() == order.size()) {
      order = orders_[node.operands[0]];
    }

    Access axes = identity_access(order.size() + reduced_extents(node).size());
    for (size_t place = 0; place < order.size(); ++place) {
      axes[order[place]] = Affine::variable(place);
    }
    std::vector<Value> operands = rewriter_.operands(old);
    std::vector<Order> stored;
    for (const ValueId operand : node.operands) stored.push_back(orders_[operand]);
    if (const auto better =
            is_cache(operands.back()) ? std::nullopt : order_for_vectors(node, order)) {
      operands[1] = stored_as(node.operands[1], stored[1] = *better);
    }
    if (const std::optional<Order> better = order_for_dots(node)) {
      operands[0] = stored_as(node.operands[0], stored[0] = *better);
    }
    const auto access = [&](size_t operand) {
      return permuted(substitute(access_of(graph_, node, operand), axes), stored[operand]);
    };
    Operation operation = node.operation;
    if (auto* view = std::get_if<View>(&operation)) view->access = access(0);
    if (auto* reduce = std::get_if<Reduce>(&operation)) reduce->access = access(0);
    if (auto* product = std::get_if<Contraction>(&operation)) {
      product->left = access(0);
      product->right = access(1);
    }
    return add(old, operation, operands);
  }

  /// A factor that is no weight cannot be packed. If a product would gather its lanes again for
  /// many rows, as that of queries and keys does, the factor is better transposed once.
  std::optional<Order> order_for_vectors(const Node& node, const Order& result) const {
    constexpr int64_t least_extent = 8;
    if (!node.is<Contraction>() || graph_[node.operands[1]].is<Constant>()) return std::nullopt;
    const Access& access = node.as<Contraction>()->right;
    const Order axes = without_unit_axes(result, node.shape());
    int64_t rows = 1;
    const Shape shape = node.shape().typical();
    for (const size_t axis : axes) rows *= uses(access, axis) ? 1 : shape[axis];
    if (rows < least_extent || shape[axes.back()] < least_extent) return std::nullopt;
    const auto lanes = std::ranges::find(access, Affine::variable(axes.back()));
    if (lanes == access.end()) return std::nullopt;
    Order order = orders_[node.operands[1]];
    const auto dimension = static_cast<size_t>(lanes - access.begin());
    std::ranges::stable_partition(order, [&](size_t other) { return other != dimension; });
    return order;
  }

  /// One instruction takes several bytes of the first factor, which must lie side by side.
  std::optional<Order> order_for_dots(const Node& node) const {
    const Extents terms = reduced_extents(node);
    if (!is_byte_product(graph_, node) || terms.empty() || terms.back().is(1)) return std::nullopt;
    const Access& access = node.as<Contraction>()->left;
    Order order = orders_[node.operands[0]];
    std::ranges::stable_partition(order, [&](size_t dimension) {
      return !access[dimension].uses(node.shape().size() + terms.size() - 1);
    });
    return order;
  }

  Value add(ValueId old, const Operation& operation, const std::vector<Value>& operands) {
    const ValueType& type = graph_[old].type;
    return rewriter_.builder().add(operation, operands,
                                   {type.dtype, permuted(type.shape, orders_[old])});
  }

  Value stored_as(ValueId old, const Order& wanted) {
    const Extents& shape = graph_[old].shape();
    if (without_unit_axes(orders_[old], shape) == without_unit_axes(wanted, shape)) {
      return reshape(rewriter_[old], permuted(shape, wanted));
    }
    Order places;
    for (const size_t axis : wanted) places.push_back(place_of(axis, orders_[old]));
    return transpose(rewriter_[old], places);
  }

  const Graph& graph_;
  Rewriter rewriter_;
  std::vector<Order> orders_;
};

}  // namespace

Graph choose_layouts(const Graph& graph) {
  return Layouts(graph).run();
}

}  // namespace veritune
