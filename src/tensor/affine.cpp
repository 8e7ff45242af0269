#include "tensor/affine.h"

#include <algorithm>
#include <cstdlib>

namespace veritune {

std::vector<Interval> ranges_of(const Shape& shape) {
  std::vector<Interval> ranges;
  ranges.reserve(shape.size());
  for (const int64_t extent : shape) ranges.push_back({0, extent - 1});
  return ranges;
}

Affine Affine::variable(size_t number) {
  Affine affine;
  affine.terms_.push_back({number, 1});
  return affine;
}

int64_t Affine::coefficient(size_t variable) const {
  for (const Term& term : terms_) {
    if (term.variable == variable) return term.coefficient;
  }
  return 0;
}

Affine Affine::substitute(std::span<const Affine> replacements) const {
  Affine result = constant_;
  for (const Term& term : terms_) result += replacements[term.variable] * term.coefficient;
  return result;
}

int64_t Affine::evaluate(std::span<const int64_t> values) const {
  int64_t result = constant_;
  for (const Term& term : terms_) result += values[term.variable] * term.coefficient;
  return result;
}

Interval Affine::bounds(std::span<const Interval> ranges) const {
  Interval result{constant_, constant_};
  for (const auto& [variable, coefficient] : terms_) {
    const int64_t first = ranges[variable].low * coefficient;
    const int64_t last = ranges[variable].high * coefficient;
    result.low += std::min(first, last);
    result.high += std::max(first, last);
  }
  return result;
}

Affine& Affine::operator+=(const Affine& other) {
  if (this == &other) return *this *= 2;
  constant_ += other.constant_;
  for (const Term& term : other.terms_) {
    const auto place = std::ranges::lower_bound(terms_, term.variable, {}, &Term::variable);
    if (place == terms_.end() || place->variable != term.variable) {
      terms_.insert(place, term);
    } else if (place->coefficient == -term.coefficient) {
      terms_.erase(place);
    } else {
      place->coefficient += term.coefficient;
    }
  }
  return *this;
}

Affine& Affine::operator*=(int64_t factor) {
  if (factor == 0) terms_.clear();
  constant_ *= factor;
  for (Term& term : terms_) term.coefficient *= factor;
  return *this;
}

std::string to_string(const Affine& affine, const std::function<std::string(size_t)>& name_of,
                      const std::function<std::string(int64_t)>& digits_of) {
  std::string text;
  const auto append = [&](int64_t number, const std::string& magnitude) {
    if (!text.empty()) text += number < 0 ? " - " : " + ";
    if (text.empty() && number < 0) text += "-";
    text += magnitude;
  };
  for (const auto& [variable, coefficient] : affine.terms()) {
    const int64_t factor = std::abs(coefficient);
    append(coefficient, (factor == 1 ? "" : digits_of(factor) + "*") + name_of(variable));
  }
  if (affine.constant() != 0 || text.empty()) {
    append(affine.constant(), digits_of(std::abs(affine.constant())));
  }
  return text;
}

Access identity_access(size_t rank) {
  Access access;
  for (size_t axis = 0; axis < rank; ++axis) access.push_back(Affine::variable(axis));
  return access;
}

Access substitute(const Access& access, std::span<const Affine> replacements) {
  Access result;
  result.reserve(access.size());
  for (const Affine& index : access) result.push_back(index.substitute(replacements));
  return result;
}

bool uses(const Access& access, size_t variable) {
  return std::ranges::any_of(access, [&](const Affine& index) { return index.uses(variable); });
}

bool stays_inside(const Access& access, const Shape& shape, std::span<const Interval> ranges) {
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    if (!access[dimension].bounds(ranges).within(shape[dimension])) return false;
  }
  return true;
}

bool only_reshapes(const Access& access, const Shape& from, const Shape& to) {
  if (element_count(from) != element_count(to)) return false;
  const std::vector<Interval> ranges = ranges_of(to);
  const Affine moved =
      flatten(access, dense_strides(from)) - flatten(identity_access(to.size()), dense_strides(to));
  return stays_inside(access, from, ranges) && moved.bounds(ranges) == Interval{0, 0};
}

Affine flatten(const Access& access, const Shape& strides) {
  Affine position;
  for (size_t dimension = 0; dimension < access.size(); ++dimension) {
    position += access[dimension] * strides[dimension];
  }
  return position;
}

}  // namespace veritune
