// Size alone cannot tell a narrower mantissa from a fault, but direction can.
#pragma once

#include "diagnose/oracle/tolerance.h"

namespace veritune::diagnose {

/// How a result's error compares with that of a run with a suspected cause.
struct ErrorSimilarity {
  enum class Grade : uint8_t {
    unlike,
    possible,  ///< the size fits, and the elements are too few to show a direction
    alike,
  };

  Grade grade = Grade::unlike;
  double cosine = 0;
  double ratio = 0;  ///< of the result's error to the run's
  /// Whether they are alike in their NaNs and infinities, which says more than a direction.
  bool shares_non_finite = false;
  bool is_no_larger = false;  ///< than the run's error allows, whatever its direction
  /// The cosine beyond any controls, and among how many independent directions.
  double agreement = 0;
  double directions = 0;

  bool has_its_size() const { return is_no_larger && ratio > 0.25; }
};

/// A model can funnel any disturbance into a few directions, where a fault then points as a
/// precision does. `controls` are runs like the simulated one but independent of it. With them,
/// only what they leave of both errors counts.
ErrorSimilarity similarity_of(const Tolerance& tolerance, const Tensor& actual,
                              const Tensor& simulated, std::span<const Tensor> controls = {});

}  // namespace veritune::diagnose
