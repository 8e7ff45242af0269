// What an open Extent is made of.
#pragma once

#include <vector>

#include "tensor/extent.h"

namespace veritune {

/// A symbol, or with a divisor, a quotient that is rounded down.
struct Factor {
  Symbol symbol = {};
  Extent::Form dividend = {};
  int64_t divisor = 0;
  auto operator<=>(const Factor&) const = default;
};

struct Monomial {
  std::vector<Factor> factors;  ///< the greatest first
  int64_t coefficient;
  auto operator<=>(const Monomial&) const = default;
};

using Monomials = std::vector<Monomial>;

/// Each is made once and kept, so that an Extent is as cheap to copy and to compare as a number.
struct Polynomial {
  Monomials monomials;  ///< the highest degree first, and none without factors
  Extent::Bounds bounds;
};

/// In the order of a Polynomial, with any constant last.
Monomials monomials_of(const Extent& extent);

/// The greatest number that divides all of its terms.
int64_t common_factor(const Extent& extent);

/// Their sum. They may be in any order.
Extent sum_of(Monomials monomials);

/// Computes an extent in other terms, such as instructions. The algebra has `constant`, `symbol`,
/// `add`, `multiply`, and `divide` by a positive number, which rounds down.
template <class Algebra>
auto fold(const Extent& extent, Algebra&& algebra) -> decltype(algebra.constant(0)) {
  auto sum = algebra.constant(extent.form().constant);
  if (!extent.is_open()) return sum;
  for (const auto& [factors, coefficient] : extent.form().open->monomials) {
    auto product = algebra.constant(coefficient);
    for (const auto& [symbol, dividend, divisor] : factors) {
      product = algebra.multiply(
          product, divisor == 0 ? algebra.symbol(symbol)
                                : algebra.divide(fold(Extent(dividend), algebra), divisor));
    }
    sum = algebra.add(sum, product);
  }
  return sum;
}

}  // namespace veritune
