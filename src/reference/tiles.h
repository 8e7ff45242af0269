// The loops of a matrix product. Each file that includes them has its own copy, compiled under its
// own rule for FMAs.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "reference/matrices.h"

namespace veritune::reference {

/// Multiplies rows by a panel that is two vectors wide, into as many rows of `tile`.
template <class Number, size_t Bytes, int64_t Height>
static void multiply_tile(std::array<const Number*, Height> rows, const Number* panel,
                          int64_t terms, Number* tile) {
  using Vector [[gnu::vector_size(Bytes)]] = Number;
  constexpr int64_t lanes = Bytes / sizeof(Number);
  Vector sums[2 * Height] = {};
  for (int64_t term = 0; term < terms; ++term) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < 2 * Height; ++i) {
      Vector factors;
      std::memcpy(&factors, panel + (2 * term + i % 2) * lanes, Bytes);
      sums[i] += rows[i / 2][term] * factors;
    }
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < 2 * Height; ++i) {
    const Vector sum = sums[i];  // taking the address of the sums would keep them in memory
    std::memcpy(tile + i * lanes, &sum, Bytes);
  }
}

template <class Number, size_t Bytes, int64_t Height>
static void multiply_in_tiles(const Matrices<Number>& product) {
  constexpr int64_t width = 2 * Bytes / sizeof(Number);
  const auto [left, right, result, rows, columns, terms, pitch, is_transposed] = product;
  std::vector<Number> storage((terms + Height) * width);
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
          panel[term * width + i] = right[(first + i) * pitch + term];
        }
      } else {
        copy(right + term * columns + first, panel + term * width);
      }
    }
    for (int64_t top = 0; top < rows; top += Height) {
      std::array<const Number*, Height> starts{};
      for (int64_t i = 0; i < Height; ++i) starts[i] = left + std::min(top + i, rows - 1) * pitch;
      multiply_tile<Number, Bytes, Height>(starts, panel, terms, tile);
      for (int64_t i = 0; i < std::min(Height, rows - top); ++i) {
        copy(tile + i * width, result + (top + i) * columns + first);
      }
    }
  }
}

}  // namespace veritune::reference
