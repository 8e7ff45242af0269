// The right value of one tensor, and how far from it rounding can take a right result.
#pragma once

#include <optional>
#include <vector>

#include "support/statistics.h"
#include "tensor/tensor.h"

namespace veritune::diagnose {

/// The reference's runs, as far as one tensor goes.
struct Samples {
  DType dtype;     ///< that the model gives it
  bool is_coarse;  ///< its noise is a 16-bit float's
  Tensor wide;
  std::vector<Tensor> noisy = {};
  std::optional<Tensor> typed = {};

  /// One run's noise can be small by luck, unless it is spread over many elements.
  bool wants_more_noise() const;
  /// Whether the noise may really be an overflow or an absorbed mask, which a typed run tells.
  bool wants_typed() const;
};

/// How a result lies against its tolerance.
struct Distance {
  double error = 0;     ///< relative L2; infinite for a NaN or an infinity that does not belong
  double severity = 0;  ///< in allowances, of the whole or of the worst element

  bool departs() const { return severity > 1; }
};

class Tolerance {
 public:
  explicit Tolerance(const Samples& samples);

  /// In float64, or in its own dtype if that is no float.
  const Tensor& right() const { return right_; }
  DType dtype() const { return dtype_; }
  /// Relative L2 distances. They are 0 for integers, which must be exact.
  double noise() const { return noise_ / scale(); }
  double allowed() const { return allowed_noises_ * noise(); }
  /// The L2 norm that relative distances are divided by.
  double scale() const;
  int64_t unjudged() const { return unjudged_; }
  /// Whether an element is not judged, or has a second right value.
  bool is_open(int64_t position) const;
  /// How far an element of that size may be off.
  double limit_for(double right) const;
  /// How far each element may be off.
  std::vector<double> limits() const;
  /// Allows no element more than its bound, whatever the noise.
  void limit_to(std::vector<double> bounds) { bounds_ = std::move(bounds); }

  /// Signed, for each element of a tensor of the right shape and any dtype. A NaN or an infinity
  /// on one side only gives an infinity.
  std::vector<double> errors(const Tensor& actual) const;
  Distance distance(const std::vector<double>& errors) const;
  Distance distance(const Tensor& actual) const { return distance(errors(actual)); }
  /// Whether it has needed the model's own dtype, and not float64, to explain some element.
  bool relies_on_typed(const Tensor& actual) const;

 private:
  void accept_typed(const Samples& samples, const std::vector<Tensor>& noisy);
  void measure_noise(const Samples& samples, const std::vector<Tensor>& noisy);
  void limit_rows(std::span<const double> noise);

  Tensor right_;
  DType dtype_;
  double allowed_noises_;
  double norm_ = 0;
  double noise_ = 0;
  std::optional<Tensor> alternative_;  ///< as right as `right_`
  std::vector<bool> is_unjudged_;
  int64_t unjudged_ = 0;
  std::vector<double> limits_;      ///< by the exponent of the right value
  std::vector<double> row_limits_;  ///< on those, unless rows are short
  std::vector<double> bounds_;      ///< on each element, if any were derived
};

/// The largest magnitude, which may be infinite.
double peak_of(std::span<const double> elements);

/// Among how many elements the finite ones of a vector share their energy: n for n equal ones.
double participation_of(std::span<const double> elements);

}  // namespace veritune::diagnose
