#include "optimize/winograd/toom_cook.h"

#include <array>
#include <cmath>

namespace veritune {
namespace {

constexpr std::array<double, 5> evaluation_points{0, 1, -1, 2, -2};

/// Of the polynomial that is zero at the first `count` points but one, lowest power first.
std::vector<double> vanishing_at(int64_t count, int64_t skipped) {
  std::vector<double> coefficients(count + 1);
  coefficients[0] = 1;
  for (int64_t point = 0; point < count; ++point) {
    for (int64_t power = count; point != skipped && power >= 0; --power) {
      coefficients[power] = (power > 0 ? coefficients[power - 1] : 0) -
                            evaluation_points.at(point) * coefficients[power];
    }
  }
  return coefficients;
}

/// At infinity, only the highest of `count` powers is left.
double power_at(int64_t point, int64_t finite_points, int64_t power, int64_t count) {
  if (point == finite_points) return power + 1 == count ? 1 : 0;
  return std::pow(evaluation_points.at(point), static_cast<double>(power));
}

}  // namespace

MinimalFilter minimal_filter(int64_t outputs, int64_t taps) {
  const int64_t size = outputs + taps - 1;
  const int64_t finite = size - 1;
  std::vector<double> input;
  std::vector<double> filter;
  std::vector<double> output(outputs * size);
  for (int64_t point = 0; point < size; ++point) {
    const std::vector<double> coefficients = vanishing_at(finite, point);
    input.insert(input.end(), coefficients.begin(), coefficients.end());
    double value = 0;
    for (int64_t power = 0; power < size; ++power) {
      value += coefficients[power] * power_at(point, finite, power, size);
    }
    for (int64_t tap = 0; tap < taps; ++tap) {
      filter.push_back(power_at(point, finite, tap, taps) / value);
    }
    for (int64_t row = 0; row < outputs; ++row) {
      output[row * size + point] = power_at(point, finite, row, outputs);
    }
  }
  return {Tensor::of({size, size}, input), Tensor::of({size, taps}, filter),
          Tensor::of({outputs, size}, output)};
}

}  // namespace veritune
