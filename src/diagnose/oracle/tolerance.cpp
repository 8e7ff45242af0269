#include "diagnose/oracle/tolerance.h"

#include <numeric>

#include "diagnose/oracle/rounding.h"
#include "reference/elementwise.h"

namespace veritune::diagnose {
namespace {

/// Right float32 runs lie within a few noises, Winograd's within about ten, and TF32 a thousand
/// away. Runtimes differ far less in how they round to 16 bits.
constexpr double fine_allowance = 32;
constexpr double coarse_allowance = 8;

/// An element is allowed the noise of those up to 2^10 times its size, since it may be small by
/// cancellation. Larger ones, such as a mask's, must not hide an error in it.
constexpr size_t binades_of_cancellation = 10;
constexpr size_t binades = 2048;

constexpr double endless = std::numeric_limits<double>::infinity();

size_t binade_of(double x) {
  return std::isfinite(x) ? std::bit_cast<uint64_t>(std::abs(x)) >> 52 : 0;
}

double error_between(double actual, double right) {
  if (actual == right || (std::isnan(actual) && std::isnan(right))) return 0;
  return std::isfinite(actual) && std::isfinite(right) ? actual - right : endless;
}

Tensor as_float64(const Tensor& tensor) {
  return reference::cast(tensor, DType::float64);
}

std::vector<double> plain_errors(const Tensor& actual, const Tensor& right) {
  const Tensor first = as_float64(actual);
  const Tensor second = as_float64(right);
  std::vector<double> errors(right.size());
  std::ranges::transform(first.elements<double>(), second.elements<double>(), errors.begin(),
                         error_between);
  return errors;
}

/// Beyond 2^53, float64 cannot tell neighbours apart.
void count_hidden_differences(const Tensor& actual, const Tensor& right, std::span<double> errors) {
  if (is_float(actual.dtype())) return;
  const Tensor first = reference::cast(actual, DType::uint64);
  const Tensor second = reference::cast(right, DType::uint64);
  const std::span<uint64_t> own = first.elements<uint64_t>(), other = second.elements<uint64_t>();
  for (size_t i = 0; i < errors.size(); ++i) {
    if (errors[i] == 0) errors[i] = static_cast<double>(static_cast<int64_t>(own[i] - other[i]));
  }
}

}  // namespace

double peak_of(std::span<const double> elements) {
  double peak = 0;
  for (const double x : elements) peak = std::max(peak, std::abs(x));
  return peak;
}

double participation_of(std::span<const double> elements) {
  const double norm = norm_of(elements);
  if (norm == 0) return 0;
  double fourths = 0;
  for (const double x : elements) {
    const double share = std::isfinite(x) ? (x / norm) * (x / norm) : 0;
    fourths += share * share;
  }
  return 1 / fourths;
}

bool Samples::wants_more_noise() const {
  if (!is_float(dtype)) return false;
  if (noisy.empty()) return true;
  const double participation = participation_of(plain_errors(noisy[0], wide));
  return participation > 0 && participation < 8;
}

bool Samples::wants_typed() const {
  if (!is_float(dtype) || noisy.empty()) return false;
  const std::vector<double> errors = plain_errors(noisy[0], wide);
  const Tensor right = as_float64(wide);
  return std::ranges::count(errors, endless) > 0 ||
         norm_of(errors) > (is_coarse ? 3e-2 : 1e-4) * norm_of(right.elements<double>());
}

Tolerance::Tolerance(const Samples& samples)
    : right_(is_float(samples.dtype) ? as_float64(samples.wide) : samples.wide),
      dtype_(samples.dtype),
      allowed_noises_(samples.is_coarse ? coarse_allowance : fine_allowance) {
  const Tensor values = as_float64(right_);
  norm_ = norm_of(values.elements<double>());
  if (!is_float(dtype_)) return;
  std::vector<Tensor> noisy;
  std::ranges::transform(samples.noisy, std::back_inserter(noisy), as_float64);
  accept_typed(samples, noisy);
  measure_noise(samples, noisy);
}

/// Where the model's own dtype overflows or absorbs a term, what it then gives is right too.
void Tolerance::accept_typed(const Samples& samples, const std::vector<Tensor>& noisy) {
  const std::span<double> right = right_.elements<double>();
  const auto accept = [&](size_t i, double value) {
    if (!alternative_) alternative_ = Tensor::from_bytes(right_.type(), right_.bytes());
    alternative_->elements<double>()[i] = value;
  };
  if (samples.typed) {
    const Tensor converted = as_float64(*samples.typed);
    const std::span<double> typed = converted.elements<double>();
    const double typical = norm_ / std::sqrt(static_cast<double>(right.size()));
    for (size_t i = 0; i < right.size(); ++i) {
      const double gap = std::abs(error_between(typed[i], right[i]));
      if (gap == 0 || (samples.is_coarse && gap < 0.1 * typical)) continue;
      const auto sides_with_typed = [&](const Tensor& run) {
        return std::abs(error_between(run.elements<double>()[i], typed[i])) < gap / 8;
      };
      if (std::ranges::all_of(noisy, sides_with_typed)) accept(i, typed[i]);
    }
  }
  if (dtype_ != DType::float16) return;
  for (size_t i = 0; i < right.size(); ++i) {
    if (std::abs(right[i]) > 0.99 * largest_float16) accept(i, std::copysign(endless, right[i]));
  }
}

void Tolerance::measure_noise(const Samples& samples, const std::vector<Tensor>& noisy) {
  const std::span<double> right = right_.elements<double>();
  const DType rounded_to = is_narrow(dtype_) && !samples.is_coarse ? DType::float32 : dtype_;
  const double roundoff = std::ldexp(0.5, -mantissa_of(rounded_to));
  const double quantum = rounded_to == DType::float16   ? 0x1p-24
                         : rounded_to == DType::float64 ? 0x1p-1074
                                                        : 0x1p-149;
  std::vector<double> noise(right.size());
  std::ranges::transform(right, noise.begin(), [&](double x) {
    return std::max(std::isfinite(x) ? roundoff * std::abs(x) : 0, quantum);
  });
  std::vector<bool> is_unjudged(right.size());
  for (const Tensor& run : noisy) {
    const std::vector<double> gaps = errors(run);
    for (size_t i = 0; i < gaps.size(); ++i) {
      if (std::isinf(gaps[i])) {
        is_unjudged[i] = true;
      } else {
        noise[i] = std::max(noise[i], std::abs(gaps[i]));
      }
    }
  }
  unjudged_ = std::ranges::count(is_unjudged, true);
  if (unjudged_ > 0) is_unjudged_ = std::move(is_unjudged);
  noise_ = norm_of(noise);
  limit_rows(noise);

  // Approximations of exp, tanh and their kin promise an absolute error only.
  std::vector<double> most(binades, roundoff * std::min(largest_finite(right), 1.0));
  std::vector<size_t> counts(binades);
  for (size_t i = 0; i < right.size(); ++i) {
    const size_t binade = binade_of(right[i]);
    most[binade] = std::max(most[binade], noise[i]);
    counts[binade] += binade > 0 ? 1 : 0;
  }
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  std::partial_sum(most.begin(), most.end(), most.begin(),
                   [](double a, double b) { return std::max(a, b); });
  // The smallest elements take the noise of enough others for luck to play no part.
  const size_t enough =
      std::min(counts.back(), std::max(counts.back() / 16, 16 / std::max<size_t>(noisy.size(), 1)));
  const auto least = static_cast<size_t>(std::ranges::lower_bound(counts, enough) - counts.begin());
  for (size_t binade = 0; binade < binades; ++binade) {
    const size_t reach = std::clamp(binade + binades_of_cancellation, least, binades - 1);
    limits_.push_back(allowed_noises_ * std::max(most[reach], quantum));
  }
}

/// A few rows of great noise, as where a mask covers all of one, must not excuse the others.
void Tolerance::limit_rows(std::span<const double> noise) {
  constexpr size_t shortest_row = 8;
  constexpr double spread_of_rows = 8;
  const auto length = static_cast<size_t>(right_.shape().empty() ? 1 : right_.shape().back());
  if (length < shortest_row) return;
  const std::span<double> right = right_.elements<double>();
  std::vector<double> live;
  for (size_t first = 0; first < noise.size(); first += length) {
    row_limits_.push_back(largest_finite(noise.subspan(first, length)));
    if (largest_finite(right.subspan(first, length)) > 0) live.push_back(row_limits_.back());
  }
  const double typical = live.empty() ? endless : median(live);
  const double floor = std::ldexp(std::min(largest_finite(right), 1.0), -mantissa_of(dtype_) - 1);
  for (double& limit : row_limits_) {
    limit = allowed_noises_ * std::max({2 * limit, spread_of_rows * typical, floor});
  }
}

double Tolerance::scale() const {
  if (norm_ > 0) return std::max(norm_, noise_);
  return 1;
}

bool Tolerance::is_open(int64_t position) const {
  return (unjudged_ > 0 && is_unjudged_[position]) ||
         (alternative_ && error_between(alternative_->at(position), right_.at(position)) != 0);
}

double Tolerance::limit_for(double right) const {
  return limits_.empty() ? 0.25 : limits_[binade_of(right)];
}

std::vector<double> Tolerance::limits() const {
  const Tensor values = as_float64(right_);
  std::vector<double> limits(values.size());
  std::ranges::transform(values.elements<double>(), limits.begin(),
                         [&](double x) { return limit_for(x); });
  size_t next = 0;
  for (const double limit : row_limits_) {
    const size_t end = next + limits.size() / row_limits_.size();
    for (; next < end; ++next) limits[next] = std::min(limits[next], limit);
  }
  for (size_t i = 0; i < bounds_.size(); ++i) limits[i] = std::min(limits[i], bounds_[i]);
  return limits;
}

std::vector<double> Tolerance::errors(const Tensor& actual) const {
  std::vector<double> errors = plain_errors(actual, right_);
  if (!is_float(dtype_)) count_hidden_differences(actual, right_, errors);
  if (alternative_) {
    std::ranges::transform(errors, plain_errors(actual, *alternative_), errors.begin(),
                           [](double a, double b) { return std::abs(a) <= std::abs(b) ? a : b; });
  }
  for (size_t i = 0; i < is_unjudged_.size(); ++i) errors[i] = is_unjudged_[i] ? 0 : errors[i];
  return errors;
}

Distance Tolerance::distance(const std::vector<double>& errors) const {
  const std::vector<double> own = limits();
  const double length = std::ranges::count(errors, endless) > 0 ? endless : norm_of(errors);
  double severity = noise_ > 0 ? length / (allowed_noises_ * noise_) : 0;
  for (size_t i = 0; i < errors.size(); ++i) {
    severity = std::max(severity, std::abs(errors[i]) / own[i]);
  }
  return {length / scale(), severity};
}

bool Tolerance::relies_on_typed(const Tensor& actual) const {
  if (!alternative_) return false;
  std::vector<double> errors = plain_errors(actual, right_);
  for (size_t i = 0; i < is_unjudged_.size(); ++i) errors[i] = is_unjudged_[i] ? 0 : errors[i];
  return distance(errors).departs();
}

}  // namespace veritune::diagnose
