#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "support/error.h"

namespace veritune {

inline double median(std::vector<double> samples) {
  ensure(!samples.empty(), "a median has samples");
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

inline double largest_finite(std::span<const double> elements) {
  double largest = 0;
  for (const double x : elements) {
    largest = std::abs(x) > largest && std::isfinite(x) ? std::abs(x) : largest;
  }
  return largest;
}

/// The L2 norm of the finite elements. It does not overflow before its result does.
inline double norm_of(std::span<const double> elements) {
  const double largest = largest_finite(elements);
  if (largest < std::numeric_limits<double>::min()) return largest;
  const double shrink = 1 / largest;
  double squares = 0;
  for (const double x : elements) squares += std::isfinite(x) ? (x * shrink) * (x * shrink) : 0;
  return largest * std::sqrt(squares);
}

}  // namespace veritune
