#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace veritune {

/// Axes of two shapes that hold the same elements: a reshape merges or splits only within a group.
struct AxisGroup {
  std::vector<size_t> from;
  std::vector<size_t> to;
};

/// The finest such groups, in order. Axes of extent 1 are in none.
std::vector<AxisGroup> reshape_groups(const Extents& from, const Extents& to);

/// The indices into `from` of what `access` reads from its reshape `to`, while the variables stay
/// in their ranges. Nothing if that would take a division.
std::optional<Access> before_reshape(const Access& access, const Extents& from, const Extents& to,
                                     std::span<const Interval> ranges);

/// The same for a View or a Reshape. Also nothing if it would read a View's fill.
std::optional<Access> before_move(const Graph& graph, const Node& move, const Access& access,
                                  std::span<const Interval> ranges);

/// With an extent of 1 for each axis along which the access does not move.
Extents shape_used_by(const Access& access, Extents shape);

/// The shape that broadcasts to `inner` as `operand` does to `outer`, a reshape of `inner`.
std::optional<Extents> shape_before_reshape(const Extents& operand, const Extents& inner,
                                            const Extents& outer);

}  // namespace veritune
