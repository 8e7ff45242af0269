// Builds the nodes that pick, place and order elements.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace veritune {

/// 0 to count - 1 as int64, along one axis of a tensor whose other extents are 1.
Value iota(Builder& builder, Extent count, size_t axis = 0, size_t rank = 1);

Value full(Builder& builder, const ValueType& type, double value);
Value broadcast_to(Value x, const Extents& shape);

/// `count` elements along an axis. Those outside `x` are `fill`, so this also pads and shifts.
Value slice(Value x, size_t axis, Extent start, Extent count, int64_t step = 1, double fill = 0);

/// One position along an axis, without that axis.
Value pick(Value x, size_t axis, Extent position);
/// With a new axis of extent 1.
Value unsqueeze(Value x, size_t axis);
Value move_axis(Value x, size_t from, size_t to);

/// A model's indices as int64 positions below `extent`. One that is out of range ends the run with
/// an error. With `may_be_negative`, -1 is the last position.
Value checked_indices(Value indices, Extent extent, bool may_be_negative = true);

/// For a message: "an extent of 5", or "its axis" if that is open.
std::string describe_extent(Extent extent);

/// Ends the run with the message unless all of `holds` is true. "{}" in the message stands for an
/// integer of `subjects` at which it is not; they broadcast together.
void require_all(Value holds, Value subjects, const std::string& message);

/// As NumPy's `take_along_axis`, with broadcasting. Here and below, indices are int64 and are not
/// checked: one out of range reads 0, or writes nothing.
Value gather_along(Value x, size_t axis, Value indices);

/// As NumPy's `take`: the axis gives way to all the axes of the indices.
Value take(Value x, size_t axis, Value indices);

/// See Scatter in graph.h.
Value scatter_along(Value target, size_t axis, Value indices, Value updates,
                    std::optional<ScalarOp> combiner = std::nullopt);

Value prefix(ScalarOp combiner, Value x, size_t axis);

/// Integers that compare as the elements do, if NaN is the largest number and equals itself.
Value sort_keys(Value x);
/// Integers that compare the other way round.
Value reversed_keys(Value keys);

/// The positions that sort an axis, by `sort_keys`. Equal elements keep their order.
Value argsort(Value x, size_t axis, bool descending = false);

/// The positions at which a vector of bools is true come first in `positions`, in order.
struct Compacted {
  Value positions;
  Value count;  ///< an int64 scalar
};

Compacted compact(Value flags);

}  // namespace veritune
