#include "reference/matrices.h"

#include <Eigen/Core>
#include <numeric>

namespace veritune::reference {

/// Up to this many terms, Eigen's blocks do not make a sum much more accurate.
constexpr int64_t longest_short_sum = 1024;

template <class Number>
void multiply_matrices(const Matrices<Number>& product, bool term_by_term) {
  using Matrix = Eigen::Matrix<Number, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto [left, right, result, rows, columns, terms] = product;
  const Eigen::Map<const Matrix> first(left, rows, terms);
  const Eigen::Map<const Matrix> second(right, columns, terms);
  Eigen::Map<Matrix> sums(result, rows, columns);
  if (!term_by_term || terms <= longest_short_sum) {
    sums.noalias() = first * second.transpose();
    return;
  }
  const Matrix by_term = second.transpose();
  sums.setZero();
  for (int64_t term = 0; term < terms; ++term) {
    for (int64_t row = 0; row < rows; ++row) sums.row(row) += first(row, term) * by_term.row(term);
  }
}

template void multiply_matrices(const Matrices<float>&, bool);
template void multiply_matrices(const Matrices<double>&, bool);

template <>
void multiply_matrices(const Matrices<uint64_t>& product, bool /*term_by_term*/) {
  const auto [left, right, result, rows, columns, terms] = product;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const uint64_t* row = left + i / columns * terms;
    result[i] = std::inner_product(row, row + terms, right + i % columns * terms, uint64_t{0});
  }
}

}  // namespace veritune::reference
