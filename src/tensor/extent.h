// Integers that may depend on lengths which only a run knows.
//
// An Extent computes and compares like an int64_t. If the ranges of its symbols do not decide a
// comparison, or if code needs an open Extent as a number, that throws Undecided. The importer then
// narrows the symbols until they do decide it, and tries again. So code that knows nothing of open
// extents specialises a model further than it has to, but is never wrong.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "support/arithmetic.h"
#include "support/error.h"

namespace veritune {

/// A length from `low` to `high`. Schedules are chosen for the `typical` one.
struct Symbol {
  size_t number = 0;
  int64_t low = 1;
  int64_t high = 1;
  int64_t typical = 1;
  auto operator<=>(const Symbol&) const = default;
};

struct Polynomial;

/// A polynomial in symbols, and in the quotients of other extents by constants. It is always in
/// normal form.
class Extent {
 public:
  /// Compares how extents are written, and so never throws.
  struct Form {
    const Polynomial* open;
    int64_t constant;

    bool operator==(const Form&) const = default;
    std::strong_ordering operator<=>(const Form& other) const {
      return open == other.open ? constant <=> other.constant : order(open, other.open);
    }
    static std::strong_ordering order(const Polynomial* first, const Polynomial* second);
  };

  struct Bounds {
    int64_t low;
    int64_t high;
  };

  Extent(int64_t number = 0) : form_{nullptr, number} {}  // NOLINT(google-explicit-constructor)
  explicit Extent(const Symbol& symbol);
  explicit Extent(Form form) : form_(form) {}

  operator int64_t() const {  // NOLINT(google-explicit-constructor)
    if (is_open()) ask_for_value();
    return form_.constant;
  }

  bool is_open() const { return form_.open != nullptr; }
  /// Whether the two are the same for all lengths. If not, they may still be equal for some.
  bool is(const Extent& other) const { return form_ == other.form_; }
  const Form& form() const { return form_; }

  /// No lengths take it beyond these.
  Bounds bounds() const;
  /// `lengths` has a value for each symbol, by its number.
  int64_t evaluate(std::span<const int64_t> lengths) const;
  /// The same but for rounding, and it cannot overflow.
  double estimate(std::span<const int64_t> lengths) const;
  int64_t typical() const;
  Extent substitute(const std::function<Extent(const Symbol&)>& replacement) const;
  void add_symbols_to(std::set<Symbol>& symbols) const;

  Extent& operator+=(const Extent& other) {
    if (other.is_open() || is_open()) return *this = open_sum(*this, other);
    form_.constant += other.form_.constant;
    return *this;
  }
  Extent& operator*=(const Extent& other) {
    if (other.is_open() || is_open()) return *this = open_product(*this, other);
    form_.constant *= other.form_.constant;
    return *this;
  }
  Extent& operator-=(const Extent& other) {
    if (other.is_open() || is_open()) return *this += -other;
    form_.constant -= other.form_.constant;
    return *this;
  }
  /// Truncates, as an integer's does.
  Extent& operator/=(const Extent& divisor);
  Extent operator-() const { return Extent(-1) *= *this; }

 private:
  [[noreturn]] void ask_for_value() const;
  static Extent open_sum(const Extent& first, const Extent& second);
  static Extent open_product(const Extent& first, const Extent& second);

  Form form_;
};

/// What the ranges of the symbols leave open. Anywhere but in an import, it is a bug.
class Undecided : public InternalError {
 public:
  enum class Question : uint8_t { is_negative, is_zero, value };

  Undecided(Question question, const Extent& subject);

  Question question;
  Extent subject;
};

/// Whether that holds for all lengths, as far as can be shown. It never throws.
bool surely_at_most(const Extent& first, const Extent& second);

/// Nothing unless it divides with no remainder for all lengths.
std::optional<Extent> exact_quotient(const Extent& dividend, const Extent& divisor);

/// Such as "2*n1*n0 + ((n2 + 1)/2) - 1". The division rounds down.
std::string to_string(const Extent& extent);

namespace open_extents {
bool less(const Extent& first, const Extent& second);
bool equal(const Extent& first, const Extent& second);
Extent floor_div(const Extent& dividend, const Extent& divisor);

template <class Type>
concept Integer = std::integral<Type> || std::same_as<Type, Extent>;
}  // namespace open_extents

/// Templates, so that these are a better match than the built-in operators on a converted Extent.
template <class A, class B>
concept ExtentAndInteger =
    open_extents::Integer<A> && open_extents::Integer<B> && !(std::integral<A> && std::integral<B>);

template <class A, ExtentAndInteger<A> B>
Extent operator+(A a, B b) {
  return Extent(a) += b;
}

template <class A, ExtentAndInteger<A> B>
Extent operator-(A a, B b) {
  return Extent(a) -= b;
}

template <class A, ExtentAndInteger<A> B>
Extent operator*(A a, B b) {
  return Extent(a) *= b;
}

template <class A, ExtentAndInteger<A> B>
Extent operator/(A a, B b) {
  return Extent(a) /= b;
}

template <class A, ExtentAndInteger<A> B>
Extent operator%(A a, B b) {
  return a - a / b * b;
}

template <class A, ExtentAndInteger<A> B>
bool operator==(A a, B b) {
  const Extent first = a;
  const Extent second = b;
  if (first.form().open == second.form().open) return first.is(second);
  return open_extents::equal(first, second);
}

template <class A, ExtentAndInteger<A> B>
bool operator<(A a, B b) {
  const Extent::Form first = Extent(a).form();
  const Extent::Form second = Extent(b).form();
  return first.open == second.open ? first.constant < second.constant : open_extents::less(a, b);
}

template <class A, ExtentAndInteger<A> B>
bool operator>(A a, B b) {
  return b < a;
}

template <class A, ExtentAndInteger<A> B>
bool operator<=(A a, B b) {
  return !(b < a);
}

template <class A, ExtentAndInteger<A> B>
bool operator>=(A a, B b) {
  return !(a < b);
}

template <class A, ExtentAndInteger<A> B>
Extent floor_div(A dividend, B divisor) {
  if (Extent(dividend).is_open() || Extent(divisor).is_open()) {
    return open_extents::floor_div(dividend, divisor);
  }
  return floor_div(static_cast<int64_t>(dividend), static_cast<int64_t>(divisor));
}

template <class A, ExtentAndInteger<A> B>
Extent ceil_div(A dividend, B divisor) {
  const int64_t by = divisor;
  if (Extent(dividend).is_open()) return open_extents::floor_div(Extent(dividend) + by - 1, by);
  return ceil_div(static_cast<int64_t>(dividend), by);
}

template <class A, ExtentAndInteger<A> B>
Extent round_up(A value, B multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace veritune

template <>
struct fmt::formatter<veritune::Extent> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const veritune::Extent& extent, format_context& context) {
    return fmt::format_to(context.out(), "{}", to_string(extent));
  }
};
