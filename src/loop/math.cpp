#include "loop/math.h"

#include <numbers>

namespace veritune::loop {

Register emit_exp(Emitter& emitter, Register x) {
  const auto number = [&](double value) {
    return emitter.literal(static_cast<float>(value), emitter.lanes(x));
  };
  const auto fma = [&](Register a, Register b, Register c) {
    return emitter.compute(Op::fma, {a, b, c});
  };
  // A float this large has no bits for a fraction, so adding it rounds to a whole number.
  const Register rounder = number(0x1.8p23);
  const auto rounded_product = [&](Register value, double factor) {
    return emitter.compute(Op::sub, {fma(value, number(factor), rounder), rounder});
  };

  // Beyond these bounds the result is 0 or infinity anyway.
  const Register bounded =
      emitter.compute(Op::min, {emitter.compute(Op::max, {x, number(-105)}), number(89)});

  // exp(x) = 2^n * exp(r), with |r| <= ln(2) / 2. The first part of ln(2) is short enough for its
  // product with n to be exact.
  constexpr double ln2_head = 0x1.63p-1;
  const Register n = rounded_product(bounded, std::numbers::log2e);
  const Register r =
      fma(n, number(ln2_head - std::numbers::ln2), fma(n, number(-ln2_head), bounded));

  // Taylor's series to degree 7 is short of exp(r) by a tenth of an ULP.
  Register series = number(1.0 / 5040);
  for (const double factorial : {720, 120, 24, 6, 2, 1, 1}) {
    series = fma(series, r, number(1 / factorial));
  }

  // Scaling in two steps reaches the subnormals and infinity.
  const Register half = rounded_product(n, 0.5);
  for (const Register exponent : {half, emitter.compute(Op::sub, {n, half})}) {
    series = emitter.compute(Op::mul, {series, emitter.compute(Op::power_of_two, {exponent})});
  }
  return series;
}

}  // namespace veritune::loop
