#pragma once

#include <vector>

#include "schedule/nest.h"

namespace veritune {

/// Register tiles along one axis that can share code: they have one size, and either all stay
/// clear of padding or are a single tile at a border, whose position is then a constant.
struct TileClass {
  int64_t size;
  Interval origins;
};

/// Covers every tile that any task makes along `axis`, in steps of `step`. A tile belongs to the
/// first class that holds its origin and either has its size or is full; partial classes come
/// first.
std::vector<TileClass> classify_tiles(const Stage& stage, const Nest& nest,
                                      const Shape& block_counts, size_t axis, int64_t step);

}  // namespace veritune
