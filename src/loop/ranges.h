#pragma once

#include "loop/loop.h"

namespace veritune::loop {

/// A bound on the magnitude of every index that the function computes, partial sums included.
double largest_index(const Function& function);

/// What a function's indices are sure to be multiples of.
class Multiples {
 public:
  explicit Multiples(const Function& function);

  /// 0 for an index that is 0, and so a multiple of anything.
  int64_t of(const Affine& index) const;

 private:
  std::vector<int64_t> of_variables_;
};

}  // namespace veritune::loop
