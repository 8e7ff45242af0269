#include "tensor/planes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/vectors.h"

namespace veritune {

void mix_planes(std::span<const float> planes, int64_t count, std::span<const double> table,
                std::span<float> mixed) {
  constexpr int64_t chunk = 256;
  const int64_t size = std::ssize(planes) / count;
  with_widest_vectors([&](auto) {
    std::array<double, chunk> sums{};
    for (int64_t first = 0; first < size; first += chunk) {
      const int64_t length = std::min(chunk, size - first);
      for (int64_t plane = 0; plane < std::ssize(table) / count; ++plane) {
        for (int64_t term = 0; term < count; ++term) {
          const double factor = table[plane * count + term];
          if (factor == 0) continue;
          const float* own = &planes[term * size + first];
          for (int64_t i = 0; i < length; ++i) sums[i] += factor * own[i];
        }
        float* results = &mixed[plane * size + first];
        for (int64_t i = 0; i < length; ++i) {
          results[i] = static_cast<float>(std::exchange(sums[i], 0));
        }
      }
    }
  });
}

}  // namespace veritune
