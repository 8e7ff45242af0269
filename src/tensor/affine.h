#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "tensor/extents.h"

namespace veritune {

/// The integers from `low` to `high`, both included.
struct Interval {
  Extent low = 0;
  Extent high = 0;

  /// These two are false unless they hold for all lengths.
  bool within(const Extent& extent) const {
    return surely_at_most(0, low) && surely_at_most(high + 1, extent);
  }
  bool misses(const Extent& extent) const {
    return surely_at_most(high, -1) || surely_at_most(extent, low);
  }
  Extent size() const { return high - low + 1; }

  auto key() const { return std::pair(low.form(), high.form()); }
  bool operator==(const Interval& other) const { return key() == other.key(); }
  auto operator<=>(const Interval& other) const { return key() <=> other.key(); }
};

/// The range of each axis of a shape.
std::vector<Interval> ranges_of(const Extents& shape);

/// A constant plus integer multiples of numbered variables: the index expression of both IRs.
/// It is always in normal form (terms sorted, none zero), so arithmetic on it is also its
/// simplifier, and equal functions compare equal.
class Affine {
 public:
  struct Term {
    size_t variable;
    Extent coefficient;

    auto key() const { return std::pair(variable, coefficient.form()); }
    bool operator==(const Term& other) const { return key() == other.key(); }
    auto operator<=>(const Term& other) const { return key() <=> other.key(); }
  };

  Affine(int64_t constant = 0) : constant_(constant) {}    // NOLINT(google-explicit-constructor)
  Affine(const Extent& constant) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  static Affine variable(size_t number);

  Extent constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }
  /// Whether it is a number: it has no variables, and is not open.
  bool is_constant() const { return terms_.empty() && !constant_.is_open(); }
  bool is_open() const;
  Extent coefficient(size_t variable) const;
  bool uses(size_t variable) const { return !coefficient(variable).is(0); }

  /// With each coefficient and the constant changed.
  Affine map(const std::function<Extent(const Extent&)>& change) const;

  /// These take one entry for each variable.
  Affine substitute(std::span<const Affine> replacements) const;
  int64_t evaluate(std::span<const int64_t> values) const;
  Interval bounds(std::span<const Interval> ranges) const;

  Affine& operator+=(const Affine& other);
  Affine& operator*=(const Extent& factor);
  friend Affine operator+(Affine left, const Affine& right) { return left += right; }
  friend Affine operator*(Affine left, const Extent& factor) { return left *= factor; }
  friend Affine operator-(Affine left, const Affine& right) { return left += right * -1; }

  bool operator==(const Affine& other) const {
    return terms_ == other.terms_ && constant_.is(other.constant_);
  }
  std::strong_ordering operator<=>(const Affine& other) const {
    return std::tie(terms_, constant_.form()) <=> std::tie(other.terms_, other.constant_.form());
  }

 private:
  std::vector<Term> terms_;
  Extent constant_;
};

std::string to_string(
    const Affine& affine, const std::function<std::string(size_t)>& name_of,
    const std::function<std::string(int64_t)>& digits_of = [](int64_t number) {
      return std::to_string(number);
    });

/// One index for each dimension of a tensor.
using Access = std::vector<Affine>;

/// Dimension d is indexed by variable d.
Access identity_access(size_t rank);

Access substitute(const Access& access, std::span<const Affine> replacements);
bool uses(const Access& access, size_t variable);
/// The dimension whose index is that variable, if no other uses it.
std::optional<size_t> dimension_following(const Access& access, size_t variable);

/// Whether every index stays inside `shape` while the variables stay in their ranges.
bool stays_inside(const Access& access, const Extents& shape, std::span<const Interval> ranges);

/// Whether reading `from` at each position of `to` lists all of its elements in their own order.
bool only_reshapes(const Access& access, const Extents& from, const Extents& to);

/// The position in memory that an access reaches.
Affine flatten(const Access& access, const Extents& strides);

}  // namespace veritune
