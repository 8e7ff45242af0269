// Compares what a kernel wrote with a probe's answer.
#pragma once

#include <cstdint>
#include <span>

namespace veritune::probe {

/// Fills memory with a NaN of our own, which arithmetic passes on but never makes.
void poison(std::span<float> memory);
bool is_poison(float value);
bool is_untouched(std::span<const float> memory);

struct Mismatches {
  int64_t count = 0;
  int64_t first = 0;
};

/// With no tolerances, every element must be equal. Zeros of either sign are equal, and so are all
/// NaNs but poison. An infinite tolerance accepts anything but poison.
Mismatches compare(std::span<const float> actual, std::span<const float> expected,
                   std::span<const float> tolerances);

}  // namespace veritune::probe
