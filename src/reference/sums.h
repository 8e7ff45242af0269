#pragma once

#include <cmath>
#include <cstdint>

namespace veritune::reference {

/// How floats are added.
enum class Sums : uint8_t {
  sequential,  ///< one term after the other
  blocked,     ///< as graph/summation.h has it
  exact,       ///< the caller uses only results in which nothing rounds
};

/// Kahan's sum, whose error does not grow with the number of terms.
template <class Number>
class CompensatedSum {
 public:
  void add(Number term) {
    const Number corrected = term + error_;
    const Number sum = total_ + corrected;
    const Number lost = std::abs(total_) >= std::abs(corrected) ? (total_ - sum) + corrected
                                                                : (corrected - sum) + total_;
    error_ = std::isfinite(lost) ? lost : 0;
    total_ = sum;
  }

  Number total() const { return total_; }

 private:
  Number total_ = 0;
  Number error_ = 0;
};

}  // namespace veritune::reference
