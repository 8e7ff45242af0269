#include "tensor/extent.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tensor/polynomial.h"

namespace veritune {
namespace {

using Question = Undecided::Question;

/// These keep the arithmetic on polynomials cheap, and far from overflow.
constexpr double largest_coefficient = 0x1p52;
constexpr size_t highest_degree = 8;
constexpr size_t most_monomials = 256;

double size_of_coefficients(const Monomials& monomials) {
  double size = 0;
  for (const Monomial& monomial : monomials) size += std::abs(real(monomial.coefficient));
  return size;
}

[[noreturn]] void ask_for_values(const Extent& first, const Extent& second) {
  throw Undecided(Question::value, first.is_open() ? first : second);
}

/// The operations of `fold` on a type that has them as operators.
template <class Number, class Lookup>
struct Arithmetic {
  Lookup symbol;

  static Number constant(int64_t number) { return static_cast<Number>(number); }
  static Number add(Number a, Number b) { return a + b; }
  static Number multiply(Number a, Number b) { return a * b; }
  static Number divide(Number a, int64_t divisor) {
    if constexpr (std::is_floating_point_v<Number>) {
      return std::floor(a / real(divisor));
    } else {
      return floor_div(a, divisor);
    }
  }
};

template <class Number, class Lookup>
Number computed(const Extent& extent, Lookup lookup) {
  return fold(extent, Arithmetic<Number, Lookup>{lookup});
}

/// Of a dividend of which no term is a multiple of the divisor.
Extent quotient_of(Monomials terms, int64_t constant, int64_t divisor) {
  int64_t common = divisor;
  for (const Monomial& term : terms) common = std::gcd(common, term.coefficient);
  for (Monomial& term : terms) term.coefficient /= common;
  divisor /= common;
  constant /= common;
  const Factor& inner = terms[0].factors[0];
  if (terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1 &&
      inner.divisor > 0 && real(inner.divisor) * real(divisor) < largest_coefficient) {
    return floor_div(Extent(inner.dividend) + constant * inner.divisor, inner.divisor * divisor);
  }
  const Extent quotient = sum_of({{{{{}, (sum_of(terms) + constant).form(), divisor}}, 1}});
  const auto [low, high] = quotient.bounds();
  return low == high ? Extent(low) : quotient;
}

std::string text_of(const Factor& factor) {
  if (factor.divisor == 0) return fmt::format("n{}", factor.symbol.number);
  return fmt::format("(({})/{})", Extent(factor.dividend), factor.divisor);
}

}  // namespace

Undecided::Undecided(Question question, const Extent& subject)
    : InternalError(
          "internal error: nothing says {} {}",
          std::array{"the sign of", "whether 0 is", "the value of"}[static_cast<size_t>(question)],
          subject),
      question(question),
      subject(subject) {}

Extent::Extent(const Symbol& symbol)
    : Extent(symbol.low == symbol.high ? Extent(symbol.low) : sum_of({{{{symbol}}, 1}})) {}

void Extent::ask_for_value() const {
  throw Undecided(Question::value, *this);
}

Extent Extent::open_sum(const Extent& first, const Extent& second) {
  if (std::abs(real(first.form_.constant)) + std::abs(real(second.form_.constant)) >
      largest_coefficient) {
    ask_for_values(first, second);
  }
  if (!first.is_open() || !second.is_open()) {
    return Extent(Form{first.is_open() ? first.form_.open : second.form_.open,
                       first.form_.constant + second.form_.constant});
  }
  Monomials all = monomials_of(first);
  std::ranges::copy(monomials_of(second), std::back_inserter(all));
  if (size_of_coefficients(all) > largest_coefficient) ask_for_values(first, second);
  return sum_of(std::move(all));
}

Extent Extent::open_product(const Extent& first, const Extent& second) {
  if (first.is(1) || second.is(1)) return first.is(1) ? second : first;
  const Monomials left = monomials_of(first);
  const Monomials right = monomials_of(second);
  if (size_of_coefficients(left) * size_of_coefficients(right) > largest_coefficient ||
      left.size() * right.size() > most_monomials) {
    ask_for_values(first, second);
  }
  Monomials all;
  for (const Monomial& one : left) {
    for (const Monomial& other : right) {
      Monomial& product = all.emplace_back(one);
      product.coefficient *= other.coefficient;
      std::ranges::copy(other.factors, std::back_inserter(product.factors));
      if (product.factors.size() > highest_degree) ask_for_values(first, second);
    }
  }
  return sum_of(std::move(all));
}

Extent& Extent::operator/=(const Extent& divisor) {
  if (!is_open() && !divisor.is_open()) return *this = form_.constant / divisor.form_.constant;
  if (divisor < 0) return *this = -(*this / -divisor);
  if (const std::optional<Extent> exact = exact_quotient(*this, divisor)) return *this = *exact;
  return *this = *this < 0 ? -floor_div(-*this, divisor) : floor_div(*this, divisor);
}

int64_t Extent::evaluate(std::span<const int64_t> lengths) const {
  return computed<int64_t>(*this, [&](const Symbol& symbol) { return lengths[symbol.number]; });
}

double Extent::estimate(std::span<const int64_t> lengths) const {
  return computed<double>(*this, [&](const Symbol& it) { return real(lengths[it.number]); });
}

int64_t Extent::typical() const {
  return computed<int64_t>(*this, [](const Symbol& symbol) { return symbol.typical; });
}

Extent Extent::substitute(const std::function<Extent(const Symbol&)>& replacement) const {
  return computed<Extent>(*this, std::cref(replacement));
}

void Extent::add_symbols_to(std::set<Symbol>& symbols) const {
  computed<double>(*this, [&](const Symbol& symbol) { return symbols.insert(symbol), 0.0; });
}

bool surely_at_most(const Extent& first, const Extent& second) {
  if (first.form().open == second.form().open) {
    return first.form().constant <= second.form().constant;
  }
  if (!first.is_open() || !second.is_open()) return first.bounds().high <= second.bounds().low;
  return (second - first).bounds().low >= 0;
}

std::optional<Extent> exact_quotient(const Extent& dividend, const Extent& divisor) {
  if (divisor.is(0)) return std::nullopt;
  const Monomial leading = monomials_of(divisor).front();
  Extent quotient;
  for (Extent rest = dividend; !rest.is(0);) {
    const Monomial own = monomials_of(rest).front();
    if (own.coefficient % leading.coefficient != 0 ||
        !std::ranges::includes(own.factors, leading.factors, std::greater())) {
      return std::nullopt;
    }
    Monomial part{{}, own.coefficient / leading.coefficient};
    std::ranges::set_difference(own.factors, leading.factors, std::back_inserter(part.factors),
                                std::greater());
    quotient += sum_of({part});
    rest -= sum_of({part}) * divisor;
  }
  return quotient;
}

std::string to_string(const Extent& extent) {
  if (!extent.is_open()) return std::to_string(extent.form().constant);
  std::string text;
  for (const auto& [factors, coefficient] : monomials_of(extent)) {
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (text.empty() && coefficient < 0) text += "-";
    std::string term = std::abs(coefficient) == 1 ? "" : std::to_string(std::abs(coefficient));
    for (const Factor& factor : factors) term += (term.empty() ? "" : "*") + text_of(factor);
    text += term.empty() ? "1" : term;
  }
  return text;
}

bool open_extents::less(const Extent& first, const Extent& second) {
  if (surely_at_most(second, first)) return false;
  if (first.bounds().high < second.bounds().low || surely_at_most(first + 1, second)) return true;
  throw Undecided(Question::is_negative, first - second);
}

bool open_extents::equal(const Extent& first, const Extent& second) {
  if (first.bounds().high < second.bounds().low || second.bounds().high < first.bounds().low) {
    return false;
  }
  const Extent difference = first - second;
  if (difference.bounds().low > 0 || difference.bounds().high < 0) return false;
  throw Undecided(Question::is_zero, difference);
}

Extent open_extents::floor_div(const Extent& dividend, const Extent& divisor) {
  if (const std::optional<Extent> exact = exact_quotient(dividend, divisor)) return *exact;
  const int64_t by = divisor;
  const int64_t constant = dividend.form().constant;
  Monomials whole{{{}, veritune::floor_div(constant, by)}};
  Monomials rest;
  for (const auto& [factors, coefficient] : monomials_of(dividend - constant)) {
    if (coefficient % by == 0) whole.push_back({factors, coefficient / by});
    if (coefficient % by != 0) rest.push_back({factors, coefficient});
  }
  if (rest.empty()) return sum_of(whole);
  return sum_of(whole) + quotient_of(rest, constant - whole[0].coefficient * by, by);
}

}  // namespace veritune
