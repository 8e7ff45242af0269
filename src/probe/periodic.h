// A large tensor that repeats a small one, so that only the small one has to be worked out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace veritune::probe {

/// Position i is the small tensor's i - period * clamp((i - margin) / period, 0, repeats). So the
/// two agree up to the margin, and the part after it comes `repeats` more times before the rest.
struct PeriodicAxis {
  int64_t extent;
  int64_t small_extent;
  int64_t margin = 0;
  int64_t period = 1;
  int64_t repeats = 0;
};

/// One for each axis, or none for a tensor that is its own small one.
using Periods = std::vector<PeriodicAxis>;

bool repeats_anything(const Periods& periods);
int64_t large_size(const Periods& periods);
int64_t small_size(const Periods& periods);

/// Elements that are consecutive in both tensors.
struct Segment {
  int64_t source;  ///< the first, in the small one
  int64_t length;
};

/// From that row-major position of the large one.
Segment segment_at(const Periods& periods, int64_t position);

/// Fills `large` with the elements from `first` on, each of `width` bytes.
void expand(const Periods& periods, size_t width, std::span<const std::byte> small,
            std::span<std::byte> large, int64_t first = 0);

}  // namespace veritune::probe
