// Makes the cost of a probe's answer follow a kernel's code, and not its size.
//
// Along most axes, a kernel does the same at every position but near the ends. If its arguments
// repeat with some period there, so does its result. The reference then evaluates a miniature with
// few periods, and still knows every element that the code has to give at full size.
#pragma once

#include <optional>
#include <vector>

#include "graph/kernel/kernel.h"
#include "probe/periodic.h"

namespace veritune {

struct Miniature {
  Kernel kernel;
  std::vector<probe::Periods> periods;  ///< of each argument, and then of the result
};

/// With about that share of the kernel's work, or as near as its axes allow; nothing if that is
/// over a half. A fault that displaces by a multiple of a period cannot show, so the `other` one
/// has the same axes with other periods. All periods are primes, which tiles and lanes seldom
/// share.
std::optional<Miniature> miniature_of(const Kernel& kernel, double share, bool other = false);

}  // namespace veritune
