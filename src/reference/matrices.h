#pragma once

#include <cstdint>

namespace veritune::reference {

/// Row-major: result[rows, columns] is left[rows, terms] times right[terms, columns].
template <class Number>
struct Matrices {
  const Number* left;
  const Number* right;
  Number* result;
  int64_t rows;
  int64_t columns;
  int64_t terms;
  int64_t pitch;       ///< between the rows of `left`, and of `right` if that is transposed
  bool is_transposed;  ///< `right` is stored as [columns, terms]
};

/// Rounds each product and adds them in order, so the result is the same on every processor.
template <class Number>
void multiply_matrices(const Matrices<Number>& product);

/// Twice as fast, for sums that cannot round.
void multiply_exact_matrices(const Matrices<float>& product);

}  // namespace veritune::reference
