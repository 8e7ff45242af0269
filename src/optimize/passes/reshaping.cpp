#include "optimize/passes/reshaping.h"

#include <algorithm>

namespace veritune {

std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int64_t from_size = 1;
  int64_t to_size = 1;
  size_t next_to = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) continue;
    if (from_size == to_size) groups.emplace_back();
    groups.back().from.push_back(axis);
    from_size *= from[axis];
    for (; to_size < from_size; ++next_to) {
      if (to[next_to] != 1) groups.back().to.push_back(next_to);
      to_size *= to[next_to];
    }
  }
  return groups;
}

std::optional<Access> before_reshape(const Access& access, const Shape& from, const Shape& to,
                                     std::span<const Interval> ranges) {
  if (!stays_inside(access, to, ranges)) return std::nullopt;
  const Affine position = flatten(access, dense_strides(to));
  const Shape strides = dense_strides(from);
  Access indices(from.size());
  // Each number is spelled in the mixed radix of `from`. If no digit then leaves its range, there
  // was no carry.
  const auto spread = [&](const Affine& unit, int64_t count) {
    for (size_t axis = 0; axis < from.size(); ++axis) {
      indices[axis] += unit * (count / strides[axis]);
      count %= strides[axis];
    }
  };
  int64_t start = position.constant();
  for (const auto& [variable, coefficient] : position.terms()) {
    if (ranges[variable].size() == 1) {
      start += coefficient * ranges[variable].low;
    } else {
      spread(Affine::variable(variable), coefficient);
    }
  }
  spread(1, start);
  return stays_inside(indices, from, ranges) ? std::optional(indices) : std::nullopt;
}

std::optional<Shape> shape_before_reshape(const Shape& operand, const Shape& inner,
                                          const Shape& outer) {
  if (operand.empty()) return operand;
  Shape shape(inner.size(), 1);
  for (const AxisGroup& group : reshape_groups(inner, outer)) {
    const auto is_broadcast = [&](size_t axis) { return operand[axis] == 1; };
    if (std::ranges::all_of(group.to, is_broadcast)) continue;
    if (std::ranges::any_of(group.to, is_broadcast)) return std::nullopt;
    for (const size_t axis : group.from) shape[axis] = inner[axis];
  }
  return shape;
}

}  // namespace veritune
