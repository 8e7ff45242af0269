// What each function means on one element. Narrower integers are computed in 64 bits and then
// wrapped, so only the shifts need to know their width.
#pragma once

#include <cmath>
#include <type_traits>

#include "support/error.h"
#include "tensor/scalar_op.h"

namespace veritune::reference {

template <class Integer>
Integer negate(Integer x) {
  return static_cast<Integer>(-static_cast<uint64_t>(x));
}

template <class Integer>
bool is_negative(Integer x) {
  return std::is_signed_v<Integer> && static_cast<int64_t>(x) < 0;
}

template <class Integer>
Integer divide(Integer a, Integer b) {
  if (b == 0) return 0;
  return is_negative(b) && negate(b) == 1 ? negate(a) : a / b;
}

/// With a negative exponent, that is the reciprocal, truncated.
template <class Integer>
Integer power(Integer base, Integer exponent) {
  const bool is_unit = base == 1 || negate(base) == 1;
  if (is_negative(exponent) && !is_unit) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest /= 2, square *= square) {
    if (rest % 2 == 1) result *= square;
  }
  return static_cast<Integer>(result);
}

/// Calls `use` with a function that combines terms, as a callable of two numbers.
template <class N, class Use>
void with_combiner(ScalarOp op, Use use) {
  using W = std::conditional_t<std::is_integral_v<N>, uint64_t, N>;
  switch (op) {
    case ScalarOp::add: return use([](N a, N b) { return N(W(a) + W(b)); });
    case ScalarOp::mul: return use([](N a, N b) { return N(W(a) * W(b)); });
    case ScalarOp::max: return use([](N a, N b) { return a < b || std::isnan(b) ? b : a; });
    case ScalarOp::min: return use([](N a, N b) { return b < a || std::isnan(b) ? b : a; });
    default: throw InternalError("{} does not apply to its operands", name_of(op));
  }
}

/// The same for any function of one or two operands; a unary one ignores the second.
template <class N, class Use>
  requires std::is_integral_v<N>
void with_function(ScalarOp op, uint64_t bits, Use use) {
  using U = uint64_t;
  switch (op) {
    case ScalarOp::sub: return use([](N a, N b) { return N(U(a) - U(b)); });
    case ScalarOp::div: return use([](N a, N b) { return divide(a, b); });
    case ScalarOp::rem:
      return use([](N a, N b) { return b == 0 ? 0 : N(U(a) - U(divide(a, b)) * U(b)); });
    case ScalarOp::pow: return use([](N a, N b) { return power(a, b); });
    case ScalarOp::less: return use([](N a, N b) { return N(a < b); });
    case ScalarOp::equal: return use([](N a, N b) { return N(a == b); });
    case ScalarOp::bit_and: return use([](N a, N b) { return a & b; });
    case ScalarOp::bit_or: return use([](N a, N b) { return a | b; });
    case ScalarOp::bit_xor: return use([](N a, N b) { return a ^ b; });
    case ScalarOp::shift_left: return use([=](N a, N b) { return U(b) < bits ? N(U(a) << b) : 0; });
    case ScalarOp::shift_right:
      return use([=](N a, N b) { return U(b) < bits ? a >> b : N(is_negative(a) ? -1 : 0); });
    case ScalarOp::neg: return use([](N a, N) { return negate(a); });
    case ScalarOp::abs: return use([](N a, N) { return is_negative(a) ? negate(a) : a; });
    default: return with_combiner<N>(op, use);
  }
}

/// libm works in float64, so that a float32 result is all but correctly rounded.
template <class N, class Use>
  requires std::is_floating_point_v<N>
void with_function(ScalarOp op, uint64_t /*bits*/, Use use) {
  const auto from_libm = [&](double (*unary)(double)) { use([=](N a, N) { return N(unary(a)); }); };
  switch (op) {
    case ScalarOp::sub: return use([](N a, N b) { return a - b; });
    case ScalarOp::div: return use([](N a, N b) { return a / b; });
    case ScalarOp::rem: return use([](N a, N b) { return std::fmod(a, b); });
    case ScalarOp::pow: return use([](N a, N b) { return N(std::pow(double{a}, double{b})); });
    case ScalarOp::less: return use([](N a, N b) { return N(a < b); });
    case ScalarOp::equal: return use([](N a, N b) { return N(a == b); });
    case ScalarOp::neg: return use([](N a, N) { return -a; });
    case ScalarOp::abs: return use([](N a, N) { return std::abs(a); });
    case ScalarOp::is_nan: return use([](N a, N) { return N(std::isnan(a)); });
    case ScalarOp::floor: return from_libm(std::floor);
    case ScalarOp::round: return from_libm(std::nearbyint);
    case ScalarOp::sqrt: return from_libm(std::sqrt);
    case ScalarOp::exp: return from_libm(std::exp);
    case ScalarOp::expm1: return from_libm(std::expm1);
    case ScalarOp::log: return from_libm(std::log);
    case ScalarOp::log1p: return from_libm(std::log1p);
    case ScalarOp::tanh: return from_libm(std::tanh);
    case ScalarOp::erf: return from_libm(std::erf);
    case ScalarOp::sin: return from_libm(std::sin);
    case ScalarOp::cos: return from_libm(std::cos);
    case ScalarOp::atan: return from_libm(std::atan);
    default: return with_combiner<N>(op, use);
  }
}

/// Calls `use` with a zero of the type that a dtype is computed in.
template <class Use>
decltype(auto) with_working_type(DType dtype, Use use) {
  if (is_float(dtype)) return dtype == DType::float64 ? use(double{}) : use(float{});
  return kind_of(dtype) == 'i' ? use(int64_t{}) : use(uint64_t{});
}

}  // namespace veritune::reference
