#include "reference/matrices.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "support/vectors.h"

namespace veritune::reference {
namespace {

constexpr int64_t height = 4;

/// Multiplies rows by a panel that is two vectors wide, into as many rows of `tile`.
template <class Number, size_t Bytes>
void multiply_tile(std::array<const Number*, height> rows, const Number* panel, int64_t terms,
                   Number* tile) {
  using Vector [[gnu::vector_size(Bytes)]] = Number;
  constexpr int64_t lanes = Bytes / sizeof(Number);
  Vector sums[2 * height] = {};
  for (int64_t term = 0; term < terms; ++term) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < 2 * height; ++i) {
      Vector factors;
      std::memcpy(&factors, panel + (2 * term + i % 2) * lanes, Bytes);
      sums[i] += rows[i / 2][term] * factors;
    }
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < 2 * height; ++i) {
    const Vector sum = sums[i];  // taking the address of the sums would keep them in memory
    std::memcpy(tile + i * lanes, &sum, Bytes);
  }
}

template <class Number, size_t Bytes>
void multiply_in_tiles(const Matrices<Number>& product) {
  constexpr int64_t width = 2 * Bytes / sizeof(Number);
  const auto [left, right, result, rows, columns, terms, is_transposed] = product;
  std::vector<Number> storage((terms + height) * width);
  Number* panel = storage.data();
  Number* tile = panel + terms * width;
  for (int64_t first = 0; first < columns; first += width) {
    const int64_t count = std::min(width, columns - first);
    const auto copy = [&](const Number* from, Number* to) {
      // A size that the compiler knows needs no call.
      count == width ? std::memcpy(to, from, 2 * Bytes)
                     : std::memcpy(to, from, count * sizeof(Number));
    };
    for (int64_t term = 0; term < terms; ++term) {
      if (is_transposed) {
        for (int64_t i = 0; i < count; ++i) {
          panel[term * width + i] = right[(first + i) * terms + term];
        }
      } else {
        copy(right + term * columns + first, panel + term * width);
      }
    }
    for (int64_t top = 0; top < rows; top += height) {
      std::array<const Number*, height> starts{};
      for (int64_t i = 0; i < height; ++i) starts[i] = left + std::min(top + i, rows - 1) * terms;
      multiply_tile<Number, Bytes>(starts, panel, terms, tile);
      for (int64_t i = 0; i < std::min(height, rows - top); ++i) {
        copy(tile + i * width, result + (top + i) * columns + first);
      }
    }
  }
}

/// One row would not repay the copying of panels.
template <class Number>
void multiply_row(Matrices<Number> product) {
  const auto [left, right, result, rows, columns, terms, is_transposed] = product;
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
      starts[i] = right + std::min(first + i, columns - 1) * terms;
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
    product.rows == 1 ? multiply_row(product) : multiply_in_tiles<Number, Bytes>(product);
  });
}

template void multiply_matrices(const Matrices<float>&);
template void multiply_matrices(const Matrices<double>&);
template void multiply_matrices(const Matrices<uint64_t>&);

}  // namespace veritune::reference
