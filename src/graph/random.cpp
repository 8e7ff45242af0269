#include "graph/random.h"

#include <cmath>
#include <numbers>

#include "graph/indexing.h"
#include "tensor/seed.h"

namespace veritune {
namespace {

/// A double could not hold it.
Value word(Value beside, uint64_t bits) {
  return beside.builder->constant(Tensor::of<uint64_t>({}, {bits}));
}

Value shifted_right(Value x, int count) {
  return apply(ScalarOp::shift_right, x, scalar(x, count));
}

/// SplitMix64: its state moves on by this, and `scrambled` makes an output of a state.
constexpr uint64_t increment = 0x9e3779b97f4a7c15;

Value scrambled(Value x) {
  x = (x ^ shifted_right(x, 30)) * word(x, 0xbf58476d1ce4e5b9);
  x = (x ^ shifted_right(x, 27)) * word(x, 0x94d049bb133111eb);
  return x ^ shifted_right(x, 31);
}

/// The output with that number, of the generator that starts from `key`.
Value derived(Value key, Value number) {
  return scrambled(key + (cast(number, DType::uint64) + 1) * word(key, increment));
}

Value random_bits(Value key, const Extents& shape) {
  // Axis by axis and with the key first, so that no constant is as large as the tensor.
  Value state = key;
  const Extents strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Value positions =
        cast(iota(*key.builder, shape[axis], axis, shape.size()), DType::uint64);
    const Value step = strides[axis].is_open()
                           ? word(key, increment) * strides[axis]
                           : word(key, static_cast<uint64_t>(strides[axis]) * increment);
    state = state + positions * step;
  }
  return scrambled(state);
}

}  // namespace

Value RandomKeys::next(Builder& outermost, std::optional<uint64_t> fixed) {
  if (!input_) input_ = outermost.input(std::string(seed_input), seed_tensor().type());
  const Value run = pick(*input_, 0, 1);
  Value key = scrambled(fixed ? word(run, *fixed) : pick(*input_, 0, 0));
  key = derived(derived(key, run), word(run, streams_++));
  for (const Value trip : outermost.trip_numbers()) key = derived(key, trip);
  return key;
}

Value uniform(Value key, const ValueType& type) {
  const bool is_wide = type.dtype == DType::float64;
  const int digits = is_wide ? 53 : 24;
  // Processors convert signed integers of the float's own size in one step.
  const Value whole = cast(shifted_right(random_bits(key, type.shape), 64 - digits),
                           is_wide ? DType::int64 : DType::int32);
  return cast(whole, type.dtype) * std::ldexp(1.0, -digits);
}

/// By Box and Muller's method.
Value normal(Value key, const ValueType& type) {
  const Value radius = sqrt(log(1 - uniform(derived(key, word(key, 0)), type)) * -2);
  const Value angle = uniform(derived(key, word(key, 1)), type) * (2 * std::numbers::pi);
  return radius * apply(ScalarOp::cos, angle);
}

}  // namespace veritune
