// Reading between the elements of a tensor: what Resize and the sampling operators share.
#pragma once

#include "graph/indexing.h"

namespace veritune::onnx {

/// The elements of one axis that make up each of several points, as floats [..., tap, point].
struct Taps {
  Value places;
  Value weights;
};

/// 0 to count - 1, with the dtype of `like`, along one axis.
inline Value count_up(Value like, int64_t count, size_t axis = 0, size_t rank = 1) {
  return cast(iota(*like.builder, count, axis, rank), like.dtype());
}

inline Value clamped(Value x, Operand low, Operand high) {
  return min(max(x, low), high);
}

/// The `radius` elements on each side of points [..., 1, point], weighted by their distances.
template <class Filter>
Taps taps_around(Value points, int64_t radius, const Filter& filter) {
  const Value steps = count_up(points, 2 * radius, 0, 2) - static_cast<double>(radius - 1);
  const Value places = floor(points) + steps;
  return {places, filter(abs(places - points))};
}

inline Value linear_filter(Value distance) {
  return max(1 - distance, 0);
}

/// Keys' cubic, factored so that it is exactly 0 at the distances 1 and 2.
inline Value cubic_filter(Value distance, double a) {
  const Value d = min(distance, 2);
  const Value near = (d * (a + 2) - 1) * d - 1;
  const Value to_edge = d - 2;
  const Value far = to_edge * to_edge * a;
  const Value factor = select(less(d, 1), near, far);
  return (d - 1) * factor;
}

/// Whether each place is from 0 to extent - 1.
inline Value is_inside(Value places, Extent extent) {
  const Value is_above = less_or_equal(0, places);
  return is_above & less_or_equal(places, extent - 1);
}

/// For a gather. A tap that is outside or has no weight gets -1, and so reads 0 and never a NaN.
inline Value indices_of(const Taps& taps, Extent extent) {
  const Value has_weight = !equal(taps.weights, 0);
  return cast(where(has_weight & is_inside(taps.places, extent), taps.places, -1), DType::int64);
}

/// As floats that can be computed with. Integers of over 53 bits are rounded.
inline Value as_real(Value x) {
  if (is_float(x.dtype())) return widened(x);
  if (x.dtype() == DType::boolean) throw UnsupportedError("bools cannot be interpolated");
  return cast(x, size_of(x.dtype()) <= 2 ? DType::float32 : DType::float64);
}

/// A cast that truncates, and for which values beyond an integer's range are no hazard.
inline Value saturated(Value x, DType dtype) {
  if (is_float(dtype)) return cast(x, dtype);
  const auto limit = [&](double sign) { return Scalar::of(dtype, sign * 1e30).as<double>(); };
  return cast(clamped(x, limit(-1), limit(1)), dtype);
}

}  // namespace veritune::onnx
