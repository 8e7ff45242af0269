// A probe's answer in a few hundred bytes, which an artifact can carry for each kernel.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "probe/periodic.h"
#include "tensor/dtype.h"

namespace veritune::probe {

/// Whatever `compare` accepts matches it. The reverse holds for an exact probe; for another, an
/// error can hide in the tolerances of the elements that it is summed with.
struct Summary {
  /// Of the elements that are neither summed nor left out.
  uint64_t digest = 0;
  /// Weighted sums of the finite floats in each segment, if the probe is not exact.
  std::vector<double> sums;
  std::vector<double> bounds;
  /// A bit for each element at which anything is right, up to the last such.
  std::vector<uint8_t> unjudged;
};

/// With `periods`, of the large answer that this one is a miniature of.
Summary summarize(DType dtype, std::span<const std::byte> expected,
                  std::span<const float> tolerances, const Periods& periods = {});

bool matches(DType dtype, std::span<const std::byte> actual, const Summary& summary);

}  // namespace veritune::probe
