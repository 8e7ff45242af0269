#include "reference/matrices.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/vectors.h"

namespace veritune::reference {
namespace {

/// The columns from `first` on that fill two vectors, four rows at a time.
template <class Number, size_t Bytes>
void multiply_panel(const Matrices<Number>& product, int64_t first, std::vector<Number>& panel) {
  using Vector [[gnu::vector_size(Bytes)]] = Number;
  constexpr int64_t height = 4;
  constexpr int64_t lanes = Bytes / sizeof(Number);
  const auto [left, right, result, rows, columns, terms] = product;
  const int64_t width = std::min(2 * lanes, columns - first);
  panel.resize(terms * 2 * lanes);
  for (int64_t term = 0; term < terms; ++term) {
    std::copy_n(right + term * columns + first, width, &panel[term * 2 * lanes]);
  }
  for (int64_t top = 0; top < rows; top += height) {
    Vector sums[height][2] = {};
    for (int64_t term = 0; term < terms; ++term) {
      for (int64_t half = 0; half < 2; ++half) {
        Vector factors;
        std::memcpy(&factors, &panel[(2 * term + half) * lanes], Bytes);
        for (int64_t row = 0; row < height; ++row) {
          sums[row][half] += left[std::min(top + row, rows - 1) * terms + term] * factors;
        }
      }
    }
    for (int64_t row = 0; row < height; ++row) {
      // Copying straight from `sums` would keep them out of registers.
      const Vector done[2] = {sums[row][0], sums[row][1]};
      if (top + row >= rows) continue;
      std::memcpy(result + (top + row) * columns + first, done, width * sizeof(Number));
    }
  }
}

}  // namespace

template <class Number>
void multiply_matrices(const Matrices<Number>& product) {
  std::vector<Number> panel;
  with_widest_vectors([&]<size_t Bytes>(VectorSize<Bytes>) {
    for (int64_t first = 0; first < product.columns; first += 2 * Bytes / sizeof(Number)) {
      multiply_panel<Number, Bytes>(product, first, panel);
    }
  });
}

template void multiply_matrices(const Matrices<float>&);
template void multiply_matrices(const Matrices<double>&);
template void multiply_matrices(const Matrices<uint64_t>&);

}  // namespace veritune::reference
