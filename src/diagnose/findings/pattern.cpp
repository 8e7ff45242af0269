#include "diagnose/findings/pattern.h"

#include <algorithm>
#include <cmath>

#include "reference/elementwise.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

/// A pattern is named only if scattered errors would form it less often than this.
constexpr double by_chance = 0.01;
/// A factor or an offset explains the errors if it leaves less than this of them.
constexpr double leftover = 0.02;

/// Each element's error, in allowances.
std::vector<double> excesses_of(const Tolerance& tolerance, std::vector<double> errors) {
  std::ranges::transform(errors, tolerance.limits(), errors.begin(),
                         [](double error, double limit) { return std::abs(error) / limit; });
  return errors;
}

std::string confinement_on(size_t axis, const Shape& shape, const Shape& positions) {
  const int64_t extent = shape[axis];
  const int64_t stride = dense_strides(shape)[axis];
  std::vector<bool> is_hit(extent);
  for (const int64_t position : positions) is_hit[position / stride % extent] = true;
  Shape hits;
  for (int64_t index = 0; index < extent; ++index) {
    if (is_hit[index]) hits.push_back(index);
  }
  const int64_t count = std::ssize(hits);
  const int64_t step = count == 1 ? 1 : hits[1] - hits[0];
  const bool is_regular = std::ranges::adjacent_find(hits, [&](int64_t a, int64_t b) {
                            return b - a != step;
                          }) == hits.end();
  const bool is_tail = step == 1 && hits.back() == extent - 1;
  const double chance = std::pow(real(count) / real(extent), real(std::ssize(positions)));
  if (!is_regular || chance * (is_tail ? 1 : real(extent)) > by_chance) return "";

  if (is_tail && axis + 1 == shape.size()) {
    return fmt::format("in the tail of a row, its last {} of {}", count, extent);
  }
  const bool is_channel = axis == 1 && shape.size() >= 4;
  const std::string place = is_channel ? "" : fmt::format(" of axis {}", axis);
  if (count == 1) {
    return fmt::format("{} {}{}", is_channel ? "in one channel," : "at index", hits[0], place);
  }
  return fmt::format("{} {} to {}{}{}", is_channel ? "in channels" : "at indices", hits[0],
                     hits.back(), step == 1 ? "" : fmt::format(" in steps of {}", step), place);
}

std::string border_of(const Shape& shape, const Shape& positions) {
  const int64_t height = shape.end()[-2];
  const int64_t width = shape.back();
  int64_t depth = 0;
  for (const int64_t position : positions) {
    const int64_t row = position / width % height;
    const int64_t column = position % width;
    depth = std::max(depth, 1 + std::min({row, column, height - 1 - row, width - 1 - column}));
  }
  if (2 * depth >= std::min(height, width)) return "";
  const double inside = real((height - 2 * depth) * (width - 2 * depth)) / real(height * width);
  if (std::pow(1 - inside, real(std::ssize(positions))) > by_chance) return "";
  return fmt::format("on the border of the last two axes, {} deep", depth);
}

std::vector<std::string> places_of(const Shape& shape, const Shape& positions) {
  std::vector<std::string> places;
  bool has_row_or_column = false;
  for (size_t axis = 0; positions.size() > 1 && axis < shape.size(); ++axis) {
    if (std::string place = confinement_on(axis, shape, positions); !place.empty()) {
      places.push_back(std::move(place));
      has_row_or_column = axis + 2 >= shape.size();
    }
  }
  if (shape.size() >= 2 && !has_row_or_column) {
    if (std::string border = border_of(shape, positions); !border.empty()) {
      places.push_back(std::move(border));
    }
  }
  return places;
}

/// The wrong elements, and what they should be.
struct Pairs {
  std::vector<double> actual;
  std::vector<double> right;

  /// What is left of the errors if each element is the right one times `factor` plus `offset`.
  double misfit(double factor, double offset) const {
    std::vector<double> rests(actual.size());
    std::ranges::transform(actual, right, rests.begin(),
                           [&](double a, double r) { return a - (r * factor + offset); });
    return norm_of(rests);
  }
};

void fit_relations(const Pairs& pairs, Pattern& pattern) {
  const double error = pairs.misfit(1, 0);
  const double size = norm_of(pairs.right);
  pattern.intensity = error / std::max({size, norm_of(pairs.actual), 0x1p-1000});
  double offset = 0;
  double factor = 0;
  for (size_t i = 0; i < pairs.right.size(); ++i) {
    offset += (pairs.actual[i] - pairs.right[i]) / real(std::ssize(pairs.right));
    factor += size > 0 ? (pairs.actual[i] / size) * (pairs.right[i] / size) : 0;
  }
  if (size > 0 && pairs.misfit(factor, 0) < leftover * error) pattern.factor = factor;
  if (pairs.misfit(1, offset) < leftover * error) pattern.offset = offset;
}

std::string relation_of(Pairs pairs, const Pattern& pattern) {
  if (pattern.has_non_finite) {
    const auto nans = std::ranges::count_if(pairs.actual, [](double x) { return std::isnan(x); });
    const auto endless =
        std::ranges::count_if(pairs.actual, [](double x) { return std::isinf(x); });
    return nans + endless == 0 ? "finite in place of NaN or an infinity"
                               : fmt::format("{} NaN and {} infinite", nans, endless);
  }
  if (pattern.count < 3) return "";
  if (std::ranges::count(pairs.actual, 0.0) == pattern.count) return "all zero";
  if (pattern.offset) return fmt::format("off by a constant offset of {:.4g}", *pattern.offset);
  if (pattern.factor) return fmt::format("{:.6g} times the right value", *pattern.factor);
  const double error = pairs.misfit(1, 0);
  std::ranges::sort(pairs.actual);
  std::ranges::sort(pairs.right);
  return pairs.misfit(1, 0) < 1e-4 * error ? "the right values in the wrong places" : "";
}

std::string element_text(const Tensor& tensor, int64_t position) {
  return is_float(tensor.dtype()) ? fmt::format("{:.8g}", tensor.at(position))
                                  : to_string(tensor.element(position));
}

/// The tensor as [outer, rows, between, columns, inner].
HeatMap heat_map(const std::vector<double>& excesses, const Shape& shape, size_t row_axis,
                 size_t column_axis) {
  constexpr int64_t most_rows = 64;
  constexpr int64_t most_columns = 96;
  const Shape strides = dense_strides(shape);
  const auto label = [&](size_t axis) {
    return fmt::format("axis {}, 0 to {}", axis, shape[axis] - 1);
  };
  const int64_t rows = row_axis == column_axis ? 1 : shape[row_axis];
  const int64_t columns = shape[column_axis];
  const int64_t height = std::min(rows, most_rows);
  HeatMap map{rows == 1 ? "" : label(row_axis), label(column_axis),
              std::min(columns, most_columns)};
  map.cells.resize(height * map.width);
  for (int64_t i = 0; i < std::ssize(excesses); ++i) {
    const int64_t row = i / strides[row_axis] % rows * height / rows;
    const int64_t column = i / strides[column_axis] % columns * map.width / columns;
    double& cell = map.cells[row * map.width + column];
    cell = std::max(cell, excesses[i]);
  }
  return map;
}

}  // namespace

Pattern pattern_of(const Tolerance& tolerance, const Tensor& actual) {
  const std::vector<double> errors = tolerance.errors(actual);
  const std::vector<double> excesses = excesses_of(tolerance, errors);
  const auto worst = std::ranges::max_element(excesses);
  // Many errors that are each small can depart together.
  const double cutoff = std::min(*worst / 4, 1.0);
  const Tensor own = reference::cast(actual, DType::float64);
  const Tensor right = reference::cast(tolerance.right(), DType::float64);
  Shape positions;
  Pairs pairs;
  Pattern pattern;
  for (int64_t i = 0; i < std::ssize(excesses); ++i) {
    if (excesses[i] <= cutoff) continue;
    positions.push_back(i);
    pairs.actual.push_back(own.elements<double>()[i]);
    pairs.right.push_back(right.elements<double>()[i]);
    pattern.has_non_finite = pattern.has_non_finite || !std::isfinite(pairs.actual.back()) ||
                             !std::isfinite(pairs.right.back());
  }
  pattern.count = std::ssize(positions);
  const int64_t at = worst - excesses.begin();
  pattern.worst = coordinates_of(at, actual.shape());
  if (!pattern.has_non_finite) fit_relations(pairs, pattern);

  std::vector<std::string> parts = places_of(actual.shape(), positions);
  parts.insert(parts.begin(),
               fmt::format("{} of {} {} off", pattern.count, counted(actual.size(), "element"),
                           pattern.count == 1 ? "is" : "are"));
  if (std::string relation = relation_of(std::move(pairs), pattern); !relation.empty()) {
    parts.push_back(std::move(relation));
  }
  parts.push_back(fmt::format("{} is {}, not {}", to_string(pattern.worst),
                              element_text(actual, at), element_text(tolerance.right(), at)));
  pattern.description = join(parts, "; ");
  return pattern;
}

std::vector<HeatMap> heat_maps_of(const Tolerance& tolerance, const Tensor& actual) {
  const std::vector<double> excesses = excesses_of(tolerance, tolerance.errors(actual));
  const Shape shape = actual.shape().empty() ? Shape{1} : actual.shape();
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes.push_back(axis);
  }
  if (axes.empty()) axes.push_back(0);
  const size_t last = axes.back();
  const size_t before = axes[axes.size() - std::min<size_t>(axes.size(), 2)];
  std::vector maps{heat_map(excesses, shape, before, last)};
  if (axes.size() > 2) maps.push_back(heat_map(excesses, shape, before, axes.end()[-3]));
  return maps;
}

}  // namespace veritune::diagnose
