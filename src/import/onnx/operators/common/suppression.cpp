#include "import/onnx/operators/common/suppression.h"

#include <limits>

#include "graph/control.h"
#include "graph/indexing.h"

namespace veritune::onnx {
namespace {

/// The key of a box that can no longer be chosen. It is below every score's.
constexpr double gone = std::numeric_limits<int32_t>::min();

/// What boxes cover along one axis.
struct Span {
  Value low;
  Value high;

  Value length() const { return high - low; }
  Span at(Value boxes) const { return {gather_along(low, 2, boxes), gather_along(high, 2, boxes)}; }
  Value overlap(const Span& other) const {
    return max(Span{max(low, other.low), min(high, other.high)}.length(), 0);
  }
};

/// As [batch, 1, box].
Span span_of(Value boxes, int64_t axis, bool is_centred) {
  const Value first = unsqueeze(pick(boxes, 2, axis), 1);
  const Value second = unsqueeze(pick(boxes, 2, axis + 2), 1);
  if (!is_centred) return {min(first, second), max(first, second)};
  const Value half = second * 0.5;
  return {first - half, first + half};
}

/// Whether the intersection over union of each box and its class's `chosen` one is over the limit.
Value overlaps(const Span& across, const Span& down, Value chosen, Value limit) {
  const Span chosen_across = across.at(chosen);
  const Span chosen_down = down.at(chosen);
  const auto area = [](const Span& one, const Span& other) {
    const Value side = one.length();
    return side * other.length();
  };
  const Value chosen_area = area(chosen_across, chosen_down);
  const Value shared_width = across.overlap(chosen_across);
  const Value shared = shared_width * down.overlap(chosen_down);
  return less(limit, shared / (area(across, down) + chosen_area - shared));
}

Value no_boxes(Value keys, Extent room) {
  return full(*keys.builder, {DType::int32, {keys.shape()[0], keys.shape()[1], room}}, -1);
}

/// Each trip chooses the best box that is left in every class, so that no matrix of all pairs is
/// needed.
Value choose_greedily(Value boxes, Value keys, const Suppression& rule) {
  Builder& builder = *keys.builder;
  const Extent count = keys.shape()[2];
  const Span across = span_of(boxes, 0, rule.is_centred);
  const Span down = span_of(boxes, 1, rule.is_centred);
  const Value numbers = cast(iota(builder, count, 2, 3), DType::int32);
  const auto choose = [&](Value trip, const std::vector<Value>& states) {
    const Value left = states[1];
    const Value best = reduce(ScalarOp::max, left, {2});
    const Value is_found = less(gone, best);
    const Value chosen = reduce(ScalarOp::min, where(equal(left, best), numbers, count), {2});
    const Value is_chosen = equal(numbers, chosen);
    const Value is_out =
        is_chosen | overlaps(across, down, cast(chosen, DType::int64), rule.overlap);
    const Value is_slot = equal(slice(numbers, 2, 0, rule.room), cast(trip, DType::int32));
    const Value found_any = less(gone, reshape(reduce(ScalarOp::max, best, {0, 1}), {}));
    return std::vector{found_any & less(trip + 1, rule.most), where(is_out, gone, left),
                       select(is_slot & is_found, chosen, states[2])};
  };
  const std::vector first{less(0, rule.most), keys, no_boxes(keys, rule.room)};
  return repeat_while(builder, rule.room, first, choose).states[2];
}

/// The classes or the boxes that have any key left.
struct Contenders {
  Value positions;  ///< in order, and then -1
  Value are_all;    ///< whether there was room for them
};

/// For `least` contenders, and a quarter of the others.
Extent room_for(Extent length, int64_t least) {
  return surely_at_most(length, least) ? length : (length + 3 * least) / 4;
}

Contenders contenders_along(Value keys, size_t axis, Extent room) {
  const size_t other = axis == 1 ? 2 : 1;
  const Value best = reshape(reduce(ScalarOp::max, keys, {0, other}), {keys.shape()[axis]});
  const auto [positions, count] = compact(less(gone, best));
  const Value is_taken = less(iota(*keys.builder, room), count);
  return {where(is_taken, slice(positions, 0, 0, room), -1), less(count, room + 1)};
}

/// `take`, but that the position -1 gives `fill`.
Value take_or(Value x, size_t axis, Value positions, double fill) {
  Extents shape = positions.shape();
  shape.resize(shape.size() + x.rank() - axis - 1, 1);
  return where(less(reshape(positions, shape), 0), fill, take(x, axis, positions));
}

Value choose_among(Value boxes, Value keys, Value classes, Value numbers, const Suppression& rule) {
  Suppression among_few = rule;
  if (!surely_at_most(rule.room, numbers.shape()[0])) among_few.room = numbers.shape()[0];
  const Value few_keys = take_or(take_or(keys, 1, classes, gone), 2, numbers, gone);
  const Value places = choose_greedily(take(boxes, 1, numbers), few_keys, among_few);
  const Value chosen = take_or(cast(numbers, DType::int32), 0, cast(places, DType::int64), -1);
  return scatter_along(no_boxes(keys, rule.room), 1, reshape(classes, {1, classes.shape()[0], 1}),
                       slice(chosen, 2, 0, rule.room, 1, -1));
}

}  // namespace

Value choose_boxes(Value boxes, Value scores, const Suppression& rule) {
  const Extents shape = scores.shape();
  Value keys = sort_keys(scores);
  if (rule.threshold) keys = where(less(*rule.threshold, scores), keys, gone);
  if (element_count(Extents{shape[0], shape[1], rule.room}) == 0) return no_boxes(keys, rule.room);
  // Few of a detector's scores pass, so the loop runs on those alone if that halves its work. They
  // get a fixed room, since a shape that depends on their count would split the model into parts.
  const Extent few_classes = room_for(shape[1], 8);
  const Extent few_boxes = room_for(shape[2], 512);
  const Extent gain = shape[1] * shape[2] - 2 * few_classes * few_boxes;
  if (!rule.threshold || surely_at_most(gain, 0)) return choose_greedily(boxes, keys, rule);
  const Contenders classes = contenders_along(keys, 1, few_classes);
  const Contenders numbers = contenders_along(keys, 2, few_boxes);
  const Value pays = less(0, lengths(*keys.builder, {gain}, {}));
  return branch(
      pays & classes.are_all & numbers.are_all,
      [&] {
        return std::vector{choose_among(boxes, keys, classes.positions, numbers.positions, rule)};
      },
      [&] { return std::vector{choose_greedily(boxes, keys, rule)}; })[0];
}

}  // namespace veritune::onnx
