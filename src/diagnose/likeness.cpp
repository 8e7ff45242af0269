#include "diagnose/likeness.h"

#include <algorithm>
#include <cmath>

#include "reference/elementwise.h"

namespace veritune::diagnose {
namespace {

using Grade = Likeness::Grade;

/// The true precision gives 0.7 or more, since the roundings of activations drift apart with depth.
/// Another precision, or a fault, gives under 0.3.
constexpr double least_cosine = 0.55;
constexpr double usual_cosine = 0.7;
constexpr double widest_ratio = 4;
/// With fewer elements than this, the true precision may miss that cosine by chance.
constexpr double ample_elements = 64;

/// Makes the errors of a Softmax relative, lest its few large elements be all that counts.
void weigh(const Band& band, std::vector<double>& first, std::vector<double>& second) {
  const Tensor values = reference::cast(band.right(), DType::float64);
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
                                 std::max(*middle, band.tolerance(right[i])));
    first[i] /= size;
    second[i] /= size;
  }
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

double peak_of(const std::vector<double>& errors) {
  double peak = 0;
  for (const double error : errors) peak = std::max(peak, std::abs(error));
  return peak;
}

/// Integers move in jumps, so only whether they are the same ones says anything.
Likeness likeness_of_integers(const std::vector<double>& own, const std::vector<double>& other) {
  double shared = 0;
  double own_count = 0;
  double other_count = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    own_count += own[i] != 0 ? 1 : 0;
    other_count += other[i] != 0 ? 1 : 0;
    shared += own[i] != 0 && own[i] == other[i] ? 1 : 0;
  }
  if (other_count == 0) return {};
  const Likeness likeness{Grade::unlike, shared / std::sqrt(own_count * other_count),
                          own_count / other_count};
  if (likeness.ratio > widest_ratio || shared == 0) return likeness;
  const bool is_clear = likeness.cosine >= least_cosine && shared >= 8;
  const Grade otherwise = own_count < ample_elements ? Grade::possible : Grade::unlike;
  return {is_clear ? Grade::alike : otherwise, likeness.cosine, likeness.ratio};
}

}  // namespace

Likeness likeness_of(const Band& band, const Tensor& actual, const Tensor& simulated) {
  std::vector<double> own = band.errors(actual);
  std::vector<double> other = band.errors(simulated);
  if (!is_float(band.dtype())) return likeness_of_integers(own, other);
  const Grade non_finite = compare_non_finite(own, other);
  if (non_finite == Grade::unlike) return {};
  const double allowance = band.allowed() * band.scale();
  if (non_finite == Grade::alike) {
    const bool rest_fits = norm_of(own) <= 2 * widest_ratio * norm_of(other) + allowance;
    return {rest_fits ? Grade::alike : Grade::unlike, 1, 1, true};
  }
  if (norm_of(other) == 0) return {};
  std::vector<double> rests(own.size());
  std::ranges::transform(own, other, rests.begin(), std::minus());
  const double closeness = (norm_of(rests) + allowance) / norm_of(other);

  weigh(band, own, other);
  const double own_norm = norm_of(own);
  const double other_norm = norm_of(other);
  Likeness likeness{.ratio = own_norm / other_norm};
  for (size_t i = 0; i < own.size(); ++i) {
    likeness.cosine += (own[i] / own_norm) * (other[i] / other_norm);
  }
  // Normal errors share their energy as a third as many equal ones do.
  const auto moved = std::ranges::count_if(other, [](double error) { return error != 0; });
  const double elements = std::min(3 * participation_of(other), static_cast<double>(moved));
  const double widest = widest_ratio * (1 + 1 / elements);
  // A fault in a few elements hides in the norm, but not in the peak.
  if (likeness.ratio > widest || peak_of(own) > 2 * widest * peak_of(other)) return likeness;

  // The chances that an unrelated error of this size points that well, and lies that near.
  const double points =
      std::pow(std::max(1 - likeness.cosine * likeness.cosine, 1e-4), (elements - 1) / 2);
  const bool is_significant = points < 1e-3 || std::pow(closeness, elements) < 1e-4;
  if (likeness.cosine >= least_cosine && likeness.ratio * widest >= 1 && is_significant) {
    likeness.grade = Grade::alike;
  } else if (elements < ample_elements &&
             likeness.cosine >= usual_cosine * (1 - 2.5 / std::sqrt(elements))) {
    likeness.grade = Grade::possible;
  }
  return likeness;
}

}  // namespace veritune::diagnose
