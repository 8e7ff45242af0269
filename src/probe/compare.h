// Compares what a kernel wrote with a probe's answer.
#pragma once

#include <cstdint>
#include <span>

namespace veritune::probe {

/// NaNs of our own, which arithmetic passes on but never makes. What a kernel might read differs
/// from what guards against its writes, or a stray store of a poisoned value would leave no trace.
enum class Poison : uint8_t { readable, result, scratch_guard };

void poison(std::span<float> memory, Poison kind);
bool is_poison(float value);
bool is_untouched(std::span<const float> memory, Poison kind);

struct Mismatches {
  int64_t count = 0;
  int64_t first = 0;
};

/// With no tolerances, every element must be equal. Zeros of either sign are equal, and so are all
/// NaNs but poison. An infinite tolerance accepts anything but poison.
Mismatches compare(std::span<const float> actual, std::span<const float> expected,
                   std::span<const float> tolerances);

}  // namespace veritune::probe
