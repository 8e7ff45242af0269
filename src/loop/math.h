// Transcendental functions of float32 and float64 as plain arithmetic, so that generated code needs
// no libm and none of a driver's builtins.
//
// Each is within `ulps_of` for every input, whether or not products are fused into additions, and
// treats zeros, infinities and NaN as C does. None has a branch, or computes in a wider float.
#pragma once

#include "loop/expression.h"

namespace veritune::loop {

/// Exactly 1 for zero.
Expression exp(Expression x);
/// The same bits in two thirds of the steps, for an argument that is at most 0, or NaN.
Expression exp_of_nonpositive(Expression x);
Expression expm1(Expression x);
/// These two reach 1 and -1, and never pass them.
Expression tanh(Expression x);
Expression erf(Expression x);

Expression log(Expression x);
Expression log1p(Expression x);
Expression pow(Expression x, Expression y);

Expression sin(Expression x);
Expression cos(Expression x);
Expression atan(Expression x);

/// The sum of two floats, which has about half as many bits again as one.
struct Pair {
  Expression high;
  Expression low;
};

/// Exact, by Knuth's method.
Pair two_sum(Expression a, Expression b);

/// 1 / n! for `count` values of n, from `first` in steps of `step`.
std::vector<double> inverse_factorials(int first, int step, int count);
/// 1 / n for `count` odd numbers from `first`.
std::vector<double> inverse_odd_numbers(int first, int count);

}  // namespace veritune::loop
