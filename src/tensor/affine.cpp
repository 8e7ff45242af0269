#include "tensor/affine.h"

#include <algorithm>
#include <cstdlib>

namespace veritune {

std::vector<Interval> ranges_of(const Extents& shape) {
  std::vector<Interval> ranges;
  ranges.reserve(shape.size());
  for (const Extent& extent : shape) ranges.push_back({0, extent - 1});
  return ranges;
}

Affine Affine::variable(size_t number) {
  Affine affine;
  affine.terms_.push_back({number, 1});
  return affine;
}

bool Affine::is_open() const {
  return constant_.is_open() || std::ranges::any_of(terms_, &Extent::is_open, &Term::coefficient);
}

Affine Affine::map(const std::function<Extent(const Extent&)>& change) const {
  Affine result = change(constant_);
  for (const Term& term : terms_) result += variable(term.variable) * change(term.coefficient);
  return result;
}

Extent Affine::coefficient(size_t variable) const {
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
  for (const Term& term : terms_) result += values[term.variable] * int64_t{term.coefficient};
  return result;
}

Interval Affine::bounds(std::span<const Interval> ranges) const {
  Interval result{constant_, constant_};
  for (const auto& [variable, coefficient] : terms_) {
    const Extent first = ranges[variable].low * coefficient;
    const Extent last = ranges[variable].high * coefficient;
    const bool rises = first.is_open() || last.is_open() ? coefficient >= 0 : first <= last;
    result.low += rises ? first : last;
    result.high += rises ? last : first;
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
    } else if (place->coefficient.is(-term.coefficient)) {
      terms_.erase(place);
    } else {
      place->coefficient += term.coefficient;
    }
  }
  return *this;
}

Affine& Affine::operator*=(const Extent& factor) {
  if (factor.is(0)) terms_.clear();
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
  const auto append_term = [&](const Extent& number, const std::string& name) {
    const std::string times = name.empty() ? "" : "*" + name;
    if (number.is_open()) return append(1, fmt::format("({}){}", number, times));
    const int64_t size = std::abs(int64_t{number});
    append(number, size == 1 && !name.empty() ? name : digits_of(size) + times);
  };
  for (const auto& [variable, coefficient] : affine.terms()) {
    append_term(coefficient, name_of(variable));
  }
  if (!affine.constant().is(0) || text.empty()) append_term(affine.constant(), "");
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

std::optional<size_t> dimension_following(const Access& access, size_t variable) {
  const auto found = std::ranges::find(access, Affine::variable(variable));
  const auto moves = [&](const Affine& index) { return index.uses(variable); };
  if (found == access.end() || std::ranges::count_if(access, moves) > 1) return std::nullopt;
  return found - access.begin();
}

bool stays_inside(const Access& access, const Extents& shape, std::span<const Interval> ranges) {
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    if (!access[dimension].bounds(ranges).within(shape[dimension])) return false;
  }
  return true;
}

bool only_reshapes(const Access& access, const Extents& from, const Extents& to) {
  if (!element_count(from).is(element_count(to))) return false;
  const std::vector<Interval> ranges = ranges_of(to);
  const Affine moved =
      flatten(access, dense_strides(from)) - flatten(identity_access(to.size()), dense_strides(to));
  const auto stands_still = [&](const Affine::Term& term) { return to[term.variable].is(1); };
  return stays_inside(access, from, ranges) && moved.constant().is(0) &&
         std::ranges::all_of(moved.terms(), stands_still);
}

Affine flatten(const Access& access, const Extents& strides) {
  Affine position;
  for (size_t dimension = 0; dimension < access.size(); ++dimension) {
    position += access[dimension] * strides[dimension];
  }
  return position;
}

}  // namespace veritune
