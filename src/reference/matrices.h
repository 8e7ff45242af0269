// The one place that uses Eigen.
#pragma once

#include <cstdint>

namespace veritune::reference {

/// Row-major: result[rows, columns] is left[rows, terms] times the transposed right[columns,
/// terms].
template <class Number>
struct Matrices {
  const Number* left;
  const Number* right;
  Number* result;
  int64_t rows;
  int64_t columns;
  int64_t terms;
};

/// Eigen adds in blocks. With `term_by_term`, long sums have none.
template <class Number>
void multiply_matrices(const Matrices<Number>& product, bool term_by_term);

}  // namespace veritune::reference
