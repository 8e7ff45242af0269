#include "optimize/passes/reshaping.h"

#include <algorithm>
#include <utility>

namespace veritune {

std::vector<AxisGroup> reshape_groups(const Extents& from, const Extents& to) {
  std::vector<AxisGroup> groups;
  AxisGroup group;
  Extent from_size = 1;
  size_t next_to = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis].is(1)) continue;
    group.from.push_back(axis);
    from_size *= from[axis];
    group.to.clear();
    Extent to_size = 1;
    for (size_t own = next_to; own < to.size() && !to_size.is(from_size); ++own) {
      if (!to[own].is(1)) group.to.push_back(own);
      to_size *= to[own];
    }
    if (!to_size.is(from_size)) continue;
    next_to = group.to.back() + 1;
    from_size = 1;
    groups.push_back(std::exchange(group, {}));
  }
  return groups;
}

std::optional<Access> before_reshape(const Access& access, const Extents& from, const Extents& to,
                                     std::span<const Interval> ranges) {
  if (!stays_inside(access, to, ranges)) return std::nullopt;
  const Affine position = flatten(access, dense_strides(to));
  const Extents strides = dense_strides(from);
  Access indices(from.size());
  // Each number is spelled in the mixed radix of `from`. If no digit then leaves its range, there
  // was no carry.
  const auto spread = [&](const Affine& unit, Extent count) {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      const bool is_open = count.is_open() || strides[axis].is_open();
      const Extent digit =
          is_open ? exact_quotient(count, strides[axis]).value_or(0) : count / strides[axis];
      indices[axis] += unit * digit;
      count -= digit * strides[axis];
    }
  };
  Extent start = position.constant();
  for (const auto& [variable, coefficient] : position.terms()) {
    if (ranges[variable].size().is(1)) {
      start += coefficient * ranges[variable].low;
    } else {
      spread(Affine::variable(variable), coefficient);
    }
  }
  spread(1, start);
  return stays_inside(indices, from, ranges) ? std::optional(indices) : std::nullopt;
}

std::optional<Access> before_move(const Graph& graph, const Node& move, const Access& access,
                                  std::span<const Interval> ranges) {
  const Extents& from = graph[move.operands[0]].shape();
  if (move.is<Reshape>()) return before_reshape(access, from, move.shape(), ranges);
  const Access earlier = substitute(move.as<View>()->access, access);
  const bool is_inside =
      stays_inside(access, move.shape(), ranges) && stays_inside(earlier, from, ranges);
  return is_inside ? std::optional(earlier) : std::nullopt;
}

Extents shape_used_by(const Access& access, Extents shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!uses(access, axis)) shape[axis] = 1;
  }
  return shape;
}

std::optional<Extents> shape_before_reshape(const Extents& operand, const Extents& inner,
                                            const Extents& outer) {
  if (operand.empty()) return operand;
  Extents shape(inner.size(), 1);
  for (const AxisGroup& group : reshape_groups(inner, outer)) {
    const auto is_broadcast = [&](size_t axis) { return operand[axis].is(1); };
    if (std::ranges::all_of(group.to, is_broadcast)) continue;
    if (std::ranges::any_of(group.to, is_broadcast)) return std::nullopt;
    for (const size_t axis : group.from) shape[axis] = inner[axis];
  }
  return shape;
}

}  // namespace veritune
