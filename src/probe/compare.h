// Compares what a kernel wrote with a probe's answer.
#pragma once

#include <cstdint>
#include <span>

#include "tensor/dtype.h"

namespace veritune::probe {

/// For elements of 4 bytes, NaNs of our own, which arithmetic passes on but never makes. For
/// others, a repeated byte, which is a NaN where it is readable. What a kernel might read differs
/// from what guards against its writes, or a stray store of a poisoned value would leave no trace.
enum class Poison : uint8_t { readable, result, scratch_guard };

/// The memory holds whole elements of that `width`.
void poison(std::span<std::byte> memory, size_t width, Poison kind);
bool is_untouched(std::span<const std::byte> memory, size_t width, Poison kind);
bool is_poison(float value);

struct Mismatches {
  int64_t count = 0;
  int64_t first = 0;
};

/// With no tolerances, every element must be equal. Zeros of either sign are equal, and so are all
/// NaNs but poison. An infinite tolerance accepts anything but poison.
Mismatches compare(DType dtype, std::span<const std::byte> actual,
                   std::span<const std::byte> expected, std::span<const float> tolerances);

}  // namespace veritune::probe
