#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tensor/shape.h"

namespace veritune {

/// The integers from `low` to `high`, both included.
struct Interval {
  int64_t low = 0;
  int64_t high = 0;

  bool within(int64_t extent) const { return low >= 0 && high < extent; }
  bool misses(int64_t extent) const { return high < 0 || low >= extent; }
  int64_t size() const { return high - low + 1; }
  auto operator<=>(const Interval&) const = default;
};

/// The range of each axis of a shape.
std::vector<Interval> ranges_of(const Shape& shape);

/// A constant plus integer multiples of numbered variables: the index expression of both IRs.
/// It is always in normal form (terms sorted, none zero), so arithmetic on it is also its
/// simplifier, and equal functions compare equal.
class Affine {
 public:
  struct Term {
    size_t variable;
    int64_t coefficient;
    auto operator<=>(const Term&) const = default;
  };

  Affine(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  static Affine variable(size_t number);

  int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }
  int64_t coefficient(size_t variable) const;
  bool uses(size_t variable) const { return coefficient(variable) != 0; }

  /// These take one entry for each variable.
  Affine substitute(std::span<const Affine> replacements) const;
  int64_t evaluate(std::span<const int64_t> values) const;
  Interval bounds(std::span<const Interval> ranges) const;

  Affine& operator+=(const Affine& other);
  Affine& operator*=(int64_t factor);
  friend Affine operator+(Affine left, const Affine& right) { return left += right; }
  friend Affine operator*(Affine left, int64_t factor) { return left *= factor; }
  friend Affine operator-(Affine left, const Affine& right) { return left += right * -1; }
  auto operator<=>(const Affine&) const = default;

 private:
  std::vector<Term> terms_;
  int64_t constant_;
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

/// Whether every index stays inside `shape` while the variables stay in their ranges.
bool stays_inside(const Access& access, const Shape& shape, std::span<const Interval> ranges);

/// Whether reading `from` at each position of `to` lists all of its elements in their own order.
bool only_reshapes(const Access& access, const Shape& from, const Shape& to);

/// The position in memory that an access reaches.
Affine flatten(const Access& access, const Shape& strides);

}  // namespace veritune
