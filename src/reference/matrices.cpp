#include "reference/matrices.h"

#include <algorithm>
#include <array>

#include "reference/tiles.h"
#include "support/vectors.h"

namespace veritune::reference {
namespace {

/// One row would not repay the copying of panels.
template <class Number>
void multiply_row(Matrices<Number> product) {
  const auto [left, right, result, rows, columns, terms, pitch, is_transposed] = product;
  if (!is_transposed) {
    std::fill_n(result, columns, 0);
    for (int64_t term = 0; term < terms; ++term) {
      const Number factor = left[term];
      for (int64_t i = 0; i < columns; ++i) result[i] += factor * right[term * columns + i];
    }
    return;
  }
  constexpr int64_t together = 8;
  for (int64_t first = 0; first < columns; first += together) {
    std::array<const Number*, together> starts{};
    for (int64_t i = 0; i < together; ++i) {
      starts[i] = right + std::min(first + i, columns - 1) * pitch;
    }
    std::array<Number, together> sums{};
    for (int64_t term = 0; term < terms; ++term) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < together; ++i) sums[i] += left[term] * starts[i][term];
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < together; ++i) result[std::min(first + i, columns - 1)] = sums[i];
  }
}

}  // namespace

template <class Number>
void multiply_matrices(const Matrices<Number>& product) {
  with_widest_vectors([&]<size_t Bytes>(VectorSize<Bytes>) {
    product.rows == 1 ? multiply_row(product) : multiply_in_tiles<Number, Bytes, 4>(product);
  });
}

template void multiply_matrices(const Matrices<float>&);
template void multiply_matrices(const Matrices<double>&);
template void multiply_matrices(const Matrices<uint64_t>&);

}  // namespace veritune::reference
