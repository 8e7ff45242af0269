// The exponential, the logarithm, and what is made of them.
#include "loop/math.h"

#include <array>
#include <cmath>
#include <numbers>

namespace veritune::loop {
namespace {

/// ln(2) in two parts. The first is short enough for its product with any exponent to be exact.
double ln2_head(Expression x) {
  return by_precision(x, 0x1.63p-1, 0x1.62e42feep-1);
}

double ln2_tail(Expression x) {
  return by_precision(x, std::numbers::ln2 - 0x1.63p-1, 0x1.a39ef35793c76p-33);
}

/// Added to a whole number, this leaves the biased exponent of 2 to its power in the low bits. A
/// float this large has no bits for a fraction, so adding it also rounds.
double exponent_base(Expression x) {
  return by_precision(x, 0x1.8p23, 0x1.8p52) + FloatFormat(x.dtype()).bias;
}

/// Of a whole number plus `exponent_base`. It is 0 one step below the normal floats.
Expression power_of_two(Expression based) {
  return bitcast(bits_of(based) << FloatFormat(based.dtype()).mantissa, based.dtype());
}

/// The same, of the largest exponent if that is less.
Expression finite_exponent(Expression based) {
  return min(based, exponent_base(based) + FloatFormat(based.dtype()).bias);
}

/// 2^n is a normal float for every subnormal result, once n has been raised by this much.
int lift_of(Expression x) {
  return by_precision(x, 33, 65);
}

/// The nearest whole number to x / ln(2).
struct Exponent {
  Exponent(Expression x, int lift)
      : based(fma(x, std::numbers::log2e, exponent_base(x) + lift)),
        n(based - (exponent_base(x) + lift)) {}

  Expression based;  ///< n + lift, for `power_of_two`
  Expression n;
};

/// exp(x) = 2^n * exp(r), with |r| <= ln(2) / 2.
struct Reduced : Exponent {
  Reduced(Expression x, int lift)
      : Exponent(x, lift), r(fma(n, -ln2_tail(x), fma(n, -ln2_head(x), x))) {}

  Expression r;
};

// A minimax fit for expm1's relative error. Each coefficient was rounded in turn, and the higher
// ones fitted again.
constexpr std::array exp_float32{1.0,          1.0,           0.49999997,   0.166665465,
                                 0.0416674353, 0.00836625602, 0.00138706388};

/// The series of exp(r) from the power `first` on, over that power of r and over 2^lift. For
/// float64 it is Taylor's. Either misses exp by a tenth of an ULP.
Expression exp_series(Expression r, int first, int lift = 0) {
  std::vector coefficients =
      by_precision(r, std::vector(exp_float32.begin() + first, exp_float32.end()),
                   inverse_factorials(first, 1, 14 - first));
  for (double& coefficient : coefficients) coefficient = std::ldexp(coefficient, -lift);
  return polynomial(r, coefficients);
}

/// At this bound the lifted power of two is 0. Masked scores are common, and a product that
/// underflowed instead would take some processors a hundred cycles.
Expression above_vanishing(Expression x) {
  return max(x, -(FloatFormat(x.dtype()).bias + lift_of(x)) * std::numbers::ln2);
}

Expression below_overflow(Expression x) {
  return min(x, by_precision(x, 89, 710));
}

/// Scaling in two steps reaches infinity.
Expression scaled(Expression x, Expression based) {
  const Expression first = finite_exponent(based);
  const Expression part = x * power_of_two(first);
  return part * power_of_two(based - first + exponent_base(x));
}

/// 2^n * exp(r) - 1, where 2^n is a normal float.
Expression scaled_expm1(Expression r, Expression based) {
  const Expression small = fma(r * r, exp_series(r, 2), r);
  const Expression scale = power_of_two(based);
  return fma(small, scale, scale - 1);
}

/// For -80 <= x <= 0.
Expression expm1_of_negative(Expression x) {
  const Reduced reduced(x, 0);
  return scaled_expm1(reduced.r, reduced.based);
}

// log(erfc(x)) / x up to 4 and up to 6, where erf rounds to 1. These are least-squares fits at 80
// Chebyshev nodes, in 90 digits, weighted by x erfc(x) / erf(x) so that it is erf's relative error
// that counts. Each coefficient was rounded in turn, and the higher ones fitted again.
constexpr auto erf_float32 =
    std::to_array({-1.12837923, -0.636615992, -0.10281799, 0.0193321314, -0.000220359521,
                   -0.00124130526, 0.000377395132, -4.02330224e-05});
constexpr auto erf_float64 =
    std::to_array({-1.1283791670955126,     -0.6366197723676082,     -0.10277260330003497,
                   0.01912844696050169,     0.0002091952728165196,   -0.001696210884711508,
                   0.000590148635238613,    -2.596152723326073e-05,  -6.427437723352023e-05,
                   2.929495780652717e-05,   -2.7562910139030206e-06, -3.6068887641376365e-06,
                   2.4648574466112257e-06,  -8.765523243747104e-07,  1.8578505679106494e-07,
                   -1.3066341721894297e-08, -6.313314606034494e-09,  2.7994638190754232e-09,
                   -6.16979986452202e-10,   8.702792718867502e-11,   -7.956772778877249e-12,
                   4.331795502605463e-13,   -1.0719891817953972e-14});

/// A positive, finite x is 2^exponent * fraction, with the fraction between sqrt(1/2) and sqrt(2).
struct Factored {
  Expression exponent;
  Expression fraction;
};

Factored factor(Expression x) {
  const FloatFormat format(x.dtype());
  const Expression is_subnormal = less(x, std::ldexp(1.0, 1 - format.bias));
  const Expression normal = select(is_subnormal, x * std::ldexp(1.0, format.mantissa), x);
  const Expression bits = bitcast(normal, integer_dtype(size_of(x.dtype()), true));
  const Expression exponent =
      (bits - Scalar::of(x.dtype(), std::numbers::sqrt2 / 2).bits) >> format.mantissa;
  const Expression whole = convert(convert(exponent, DType::int32), x.dtype());
  return {select(is_subnormal, whole - format.mantissa, whole),
          bitcast(bits - (exponent << format.mantissa), x.dtype())};
}

/// log(x) + correction. With s = f / (2 + f), log(1 + f) = 2 (s + s^3 / 3 + s^5 / 5 + ...).
Expression corrected_log(Expression x, Operand correction) {
  const auto [exponent, fraction] = factor(x);
  const Expression f = fraction - 1;
  const Expression s = f / (fraction + 1);
  const Expression square = s * s;
  const Expression series = polynomial(square, inverse_odd_numbers(3, by_precision(x, 4, 10)));
  // Since 2 s = f - s f, the leading term is exact, and the quotient's error counts for little.
  const Expression rest =
      fma(s, fma(square + square, series, -f), fma(exponent, ln2_tail(x), correction));
  const Expression sum = fma(exponent, ln2_head(x), f + rest);
  const Expression at_edge = select(equal(x, 0), -INFINITY, select(less(x, 0), NAN, x));
  return select(less(0, x) & less(x, INFINITY), sum, at_edge);
}

/// The upper half of the significand. A product of two is exact, so fusing it changes nothing.
Expression head_of(Expression x) {
  return bitcast(bits_of(x) & ~uint64_t{0} << by_precision(x, 12, 27), x.dtype());
}

Pair add(const Pair& a, const Pair& b) {
  const Pair sum = two_sum(a.high, b.high);
  return two_sum(sum.high, sum.low + a.low + b.low);
}

Pair multiply(const Pair& a, const Pair& b) {
  const Expression a_head = head_of(a.high);
  const Expression b_head = head_of(b.high);
  const Expression cross = (a.high - a_head + a.low) * b.high;
  const Expression rest = fma(a_head, b.high - b_head + b.low, cross);
  return two_sum(a_head * b_head, rest);
}

/// The series of `corrected_log`, with its first two terms in pairs.
Pair precise_log(Expression x) {
  const auto [exponent, fraction] = factor(x);
  const Expression f = fraction - 1;
  const Expression divisor = fraction + 1;
  const Expression divisor_head = head_of(divisor);
  const Expression divisor_tail = fraction - (divisor_head - 1);
  const Expression guess = head_of(f / divisor);
  const Expression residue = fma(-guess, divisor_tail, fma(-guess, divisor_head, f));
  const Pair s = two_sum(guess, residue / divisor);

  constexpr double third_head = 0x1.554p-2;
  const Pair square = multiply(s, s);
  const Expression series = polynomial(square.high, inverse_odd_numbers(5, by_precision(x, 5, 11)));
  const Expression beyond_head = fma(square.high, series, (1 - 3 * third_head) / 3);
  const Pair cubic = multiply(multiply(s, square), two_sum(constant(x, third_head), beyond_head));
  const Pair half = add(s, cubic);
  return add({exponent * ln2_head(x), exponent * ln2_tail(x)}, {half.high * 2, half.low * 2});
}

/// It rounds little but its last sum, so that a power such as 3^2 comes out exact.
Expression precise_exp(const Pair& x) {
  const Expression bounded = below_overflow(above_vanishing(x.high));
  const auto [based, n] = Exponent(bounded, lift_of(bounded));
  const Expression exact = fma(n, -ln2_head(n), bounded);
  const Expression small = fma(n, -ln2_tail(n), select(equal(bounded, x.high), x.low, 0));
  const Expression r = exact + small;
  const Pair linear = two_sum(constant(n, 1), exact);
  const Expression series = exp_series(r, 2);
  const Expression sum = linear.high + fma(r * r, series, linear.low + small);
  return scaled(sum * std::ldexp(1.0, -lift_of(n)), based);
}

}  // namespace

Pair two_sum(Expression a, Expression b) {
  const Expression sum = a + b;
  const Expression from_b = sum - a;
  const Expression lost_of_a = a - (sum - from_b);
  return {sum, lost_of_a + (b - from_b)};
}

std::vector<double> inverse_factorials(int first, int step, int count) {
  std::vector<double> inverses;
  double factorial = 1;
  for (int n = 0; std::ssize(inverses) < count; factorial *= ++n) {
    if (n >= first && (n - first) % step == 0) inverses.push_back(1 / factorial);
  }
  return inverses;
}

std::vector<double> inverse_odd_numbers(int first, int count) {
  std::vector<double> inverses(count);
  for (int i = 0; i < count; ++i) inverses[i] = 1.0 / (first + 2 * i);
  return inverses;
}

Expression exp(Expression x) {
  const Reduced reduced(below_overflow(above_vanishing(x)), lift_of(x));
  return scaled(exp_series(reduced.r, 0, lift_of(x)), reduced.based);
}

Expression exp_of_nonpositive(Expression x) {
  const Reduced reduced(above_vanishing(x), lift_of(x));
  const Expression series = exp_series(reduced.r, 0, lift_of(x));
  return series * power_of_two(reduced.based);
}

Expression expm1(Expression x) {
  const Reduced reduced(below_overflow(max(x, -80)), 0);
  // The last finite results have an n one beyond the largest exponent.
  const Expression based = finite_exponent(reduced.based);
  const Expression lower = scaled_expm1(reduced.r, based);
  return select(equal(x, 0), x, lower * (reduced.based - based + 1));
}

Expression tanh(Expression x) {
  const Expression t = expm1_of_negative(min(abs(x), 40) * -2);
  return times_sign(abs(t / (2 + t)), x);
}

Expression erf(Expression x) {
  using Table = std::span<const double>;
  const Expression size = min(abs(x), by_precision(x, 4, 6));
  const Expression ratio = polynomial(size, by_precision<Table>(x, erf_float32, erf_float64));
  return times_sign(abs(expm1_of_negative(size * ratio)), x);
}

Expression log(Expression x) {
  return corrected_log(x, 0);
}

Expression log1p(Expression x) {
  const Expression sum = x + 1;
  return select(equal(x, 0), x, corrected_log(sum, (x - (sum - 1)) / sum));
}

Expression pow(Expression x, Expression y) {
  const Expression size = abs(x);
  // With this exponent, even the neighbours of 1 overflow or vanish.
  const Expression bounded = min(max(y, -0x1p64), 0x1p64);
  const Pair logarithm = precise_log(size);
  const Expression finite = precise_exp(multiply(logarithm, {bounded, constant(y, 0)}));
  const Expression inverse = select(equal(size, 0), INFINITY, select(less(0, size), 0, size));
  const Expression at_edge = select(less(y, 0), inverse, select(less(0, y), size, y));
  const Expression is_finite = less(0, size) & less(size, INFINITY);
  const Expression magnitude = select(is_finite, finite, at_edge);

  const auto is_whole = [](Expression z) { return equal(nearest_whole(z), z); };
  const Expression whole = is_whole(y);
  const Expression is_odd = whole & !is_whole(y * 0.5);
  const Expression power = select(is_odd, times_sign(magnitude, x), magnitude);
  const Expression is_complex = is_finite & less(x, 0) & !whole;
  return select(equal(x, 1) | equal(y, 0), 1, select(is_complex, NAN, power));
}

}  // namespace veritune::loop
