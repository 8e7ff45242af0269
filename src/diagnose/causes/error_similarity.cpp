#include "diagnose/causes/error_similarity.h"

#include <algorithm>
#include <cmath>

#include "diagnose/causes/cosines.h"
#include "reference/elementwise.h"

namespace veritune::diagnose {
namespace {

using Grade = ErrorSimilarity::Grade;

/// The true precision gives 0.7 or more, since the roundings of activations drift apart with depth.
constexpr double least_cosine = 0.55;
constexpr double usual_cosine = 0.7;
constexpr double widest_ratio = 4;
/// With fewer elements than this, the true precision may miss that cosine by chance.
constexpr double ample_elements = 64;

using Errors = std::vector<double>;

/// Makes the errors of a Softmax relative, lest its few large elements be all that counts.
void weigh(const Tolerance& tolerance, std::vector<Errors>& all) {
  const Tensor values = reference::cast(tolerance.right(), DType::float64);
  const std::span<double> right = values.elements<double>();
  std::vector<double> sizes;
  for (const double x : right) {
    if (x != 0 && std::isfinite(x)) sizes.push_back(std::abs(x));
  }
  if (sizes.empty()) return;
  const auto middle = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, middle);
  for (size_t i = 0; i < right.size(); ++i) {
    const double size = std::max(std::isfinite(right[i]) ? std::abs(right[i]) : 0,
                                 std::max(*middle, tolerance.limit_for(right[i])));
    for (Errors& errors : all) errors[i] = std::isinf(errors[i]) ? 0 : errors[i] / size;
  }
}

/// Gives each row the same weight. A few rows may be far more sensitive than the rest, as a few
/// tokens of a trained transformer are. The controls tell which, without favouring either error.
void level_rows(const Shape& shape, std::vector<Errors>& all) {
  constexpr size_t shortest_row = 32;
  const auto length = static_cast<size_t>(shape.empty() ? 1 : shape.back());
  for (size_t first = 0; length >= shortest_row && first < all[0].size(); first += length) {
    double size = 0;
    for (const Errors& control : std::span(all).subspan(2)) {
      size = std::hypot(size, norm_of(std::span(control).subspan(first, length)));
    }
    for (Errors& errors : all) {
      for (double& error : std::span(errors).subspan(first, length)) {
        error = size > 0 ? error / size : 0;
      }
    }
  }
}

/// How well two errors agree, and among how many independent directions.
struct Agreement {
  double cosine;
  double directions;

  /// That an unrelated error points as well.
  double chance() const {
    return std::pow(std::max(1 - cosine * cosine, 1e-4), std::max(directions - 1, 0.0) / 2);
  }
};

/// Of the first two, once the others are projected out. The first one's agreements with those are
/// pure chance, and so tell the number of directions. If they are few, the others' own count too.
Agreement agreement_beyond_controls(const std::vector<Errors>& all, double elements) {
  const Cosines cosines(all);
  const auto beyond_the_rest = [&](size_t first, size_t second) {
    std::vector<size_t> rest;
    for (size_t i = 1; i < all.size(); ++i) {
      if (i != first && i != second) rest.push_back(i);
    }
    return cosines.between(first, second, rest);
  };
  constexpr double enough_pairs = 12;
  double squares = 0;
  double pairs = 0;
  for (size_t first = 0; first < all.size() && pairs < enough_pairs; ++first) {
    for (size_t second = std::max<size_t>(first + 1, 2); second < all.size(); ++second) {
      squares += std::pow(beyond_the_rest(first, second), 2);
      ++pairs;
    }
  }
  return {beyond_the_rest(0, 1),
          std::min(elements - static_cast<double>(all.size() - 2), pairs / squares)};
}

/// Elements that only one of them has lost count for nothing afterwards.
Grade compare_non_finite(std::vector<double>& own, std::vector<double>& other) {
  int64_t both = 0;
  int64_t either = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    if (!std::isinf(own[i]) && !std::isinf(other[i])) continue;
    both += std::isinf(own[i]) && std::isinf(other[i]) ? 1 : 0;
    ++either;
    own[i] = other[i] = 0;
  }
  if (either == 0) return Grade::possible;
  return 2 * both > either ? Grade::alike : Grade::unlike;
}

/// Integers move in jumps, so only whether they are the same ones says anything.
ErrorSimilarity similarity_of_integers(const std::vector<double>& own,
                                       const std::vector<double>& other) {
  double shared = 0;
  double own_count = 0;
  double other_count = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    own_count += own[i] != 0 ? 1 : 0;
    other_count += other[i] != 0 ? 1 : 0;
    shared += own[i] != 0 && own[i] == other[i] ? 1 : 0;
  }
  if (other_count == 0) return {};
  const ErrorSimilarity similarity{Grade::unlike, shared / std::sqrt(own_count * other_count),
                                   own_count / other_count};
  if (similarity.ratio > widest_ratio || shared == 0) return similarity;
  const bool is_clear = similarity.cosine >= least_cosine && shared >= 8;
  const Grade otherwise = own_count < ample_elements ? Grade::possible : Grade::unlike;
  return {is_clear ? Grade::alike : otherwise, similarity.cosine, similarity.ratio};
}

}  // namespace

ErrorSimilarity similarity_of(const Tolerance& tolerance, const Tensor& actual,
                              const Tensor& simulated, std::span<const Tensor> controls) {
  Errors own = tolerance.errors(actual);
  Errors other = tolerance.errors(simulated);
  if (!is_float(tolerance.dtype())) return similarity_of_integers(own, other);
  const Grade non_finite = compare_non_finite(own, other);
  if (non_finite == Grade::unlike) return {};
  const double allowance = tolerance.allowed() * tolerance.scale();
  if (non_finite == Grade::alike) {
    const bool rest_fits = norm_of(own) <= 2 * widest_ratio * norm_of(other) + allowance;
    return {rest_fits ? Grade::alike : Grade::unlike, 1, 1, true};
  }
  if (norm_of(other) == 0) return {};
  Errors rests(own.size());
  std::ranges::transform(own, other, rests.begin(), std::minus());
  const double closeness = (norm_of(rests) + allowance) / norm_of(other);
  const Distance simulated_distance = tolerance.distance(other);
  const double excess = tolerance.distance(own).severity / simulated_distance.severity;

  std::vector all{std::move(own), std::move(other)};
  for (const Tensor& control : controls) all.push_back(tolerance.errors(control));
  weigh(tolerance, all);
  ErrorSimilarity similarity{.cosine = Cosines(std::span(all).first(2)).between(0, 1),
                             .ratio = norm_of(all[0]) / norm_of(all[1])};
  // Normal errors share their energy as a third as many equal ones do.
  const auto moved = std::ranges::count_if(all[1], [](double error) { return error != 0; });
  const double elements = std::min(3 * participation_of(all[1]), static_cast<double>(moved));
  const double widest = widest_ratio * (1 + 1 / elements);
  // A fault in a few elements hides in the norm, but not in the peak.
  if (similarity.ratio > widest ||
      std::max(peak_of(all[0]) / peak_of(all[1]), excess / 2) > 2 * widest) {
    return similarity;
  }
  // All that lose the whole result point the same way, back to zero.
  if (simulated_distance.error > 0.5 && closeness > 0.25) return similarity;

  similarity.is_no_larger = true;

  all.resize(std::min(all.size(), 2 + static_cast<size_t>(elements / 3)));
  const bool has_controls = all.size() > 3;
  if (has_controls) level_rows(tolerance.right().shape(), all);
  const Agreement agreement = has_controls ? agreement_beyond_controls(all, elements)
                                           : Agreement{similarity.cosine, elements};
  similarity.agreement = agreement.cosine;
  similarity.directions = agreement.directions;
  // A few elements have no direction to speak of, but can still lie too near for chance.
  const bool is_significant =
      agreement.chance() < 1e-5 || (!has_controls && std::pow(closeness, elements) < 1e-5);
  if (agreement.cosine >= least_cosine && similarity.ratio * widest >= 1 && is_significant) {
    similarity.grade = Grade::alike;
  } else if (agreement.directions < ample_elements &&
             agreement.cosine >= usual_cosine * (1 - 2.5 / std::sqrt(agreement.directions))) {
    similarity.grade = Grade::possible;
  }
  return similarity;
}

}  // namespace veritune::diagnose
