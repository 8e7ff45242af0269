// What each function means on one element.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "graph/graph.h"

namespace veritune::reference {

/// The type in which arithmetic on Number wraps instead of overflowing.
template <class Number>
using Wrapping = typename std::conditional_t<std::is_integral_v<Number>, std::make_unsigned<Number>,
                                             std::type_identity<Number>>::type;

template <class Number>
Number negate(Number x) {
  return static_cast<Number>(-static_cast<Wrapping<Number>>(x));
}

template <class Number>
Number divide(Number a, Number b) {
  if constexpr (std::is_integral_v<Number>) {
    if (b == 0) return 0;
    if (b == -1) return negate(a);
  }
  return a / b;
}

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(x);
}

/// Calls `use` with the function as a callable of two Numbers; a unary one ignores the second.
template <class Number, class Use>
void with_function(Function function, Use use) {
  using N = Number;
  using W = Wrapping<Number>;
  switch (function) {
    case Function::add: return use([](N a, N b) { return N(W(a) + W(b)); });
    case Function::sub: return use([](N a, N b) { return N(W(a) - W(b)); });
    case Function::mul: return use([](N a, N b) { return N(W(a) * W(b)); });
    case Function::div: return use([](N a, N b) { return divide(a, b); });
    case Function::max: return use([](N a, N b) { return a < b || std::isnan(b) ? b : a; });
    case Function::min: return use([](N a, N b) { return b < a || std::isnan(b) ? b : a; });
    case Function::neg: return use([](N a, N) { return negate(a); });
    case Function::abs: return use([](N a, N) { return a < 0 ? negate(a) : a; });
    case Function::sqrt: return use([](N a, N) { return N(std::sqrt(a)); });
    case Function::exp: return use([](N a, N) { return N(std::exp(a)); });
    case Function::cast: return use([](N a, N) { return a; });
  }
}

}  // namespace veritune::reference
