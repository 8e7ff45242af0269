#pragma once

#include <vector>

#include "tensor/shape.h"

namespace veritune {

/// Axes of two shapes that hold the same elements: a reshape merges or splits only within a group.
struct AxisGroup {
  std::vector<size_t> from;
  std::vector<size_t> to;
};

/// The finest such groups, in order. Axes of extent 1 are in none.
std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to);

}  // namespace veritune
