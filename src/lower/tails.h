// Tails: what is left of an axis that a step does not divide. No strategy reads or writes beyond a
// tensor, so each is legal for any schedule, and where the tail lies decides which is used.
//
//   Tail of             Strategy                           Cost                  Where
//   a task's block      clamp the loop's end               a minimum per task    lower.cpp
//   a register tile     peel: a smaller tile's own code    code size             classify_tiles
//   a reduced axis      peel: straight code after a loop   code size             loop_and_peel
//   a vector's lanes    mask the loads and stores          idle lanes            fragments_of
//   a work-group        guard: test each index             a branch per load     local_memory.cpp
#pragma once

#include <functional>
#include <vector>

#include "loop/emitter.h"
#include "schedule/nest.h"

namespace veritune {

/// How tiles that reach into padding avoid reading it.
enum class BorderStrategy : uint8_t {
  peel,   ///< each has code of its own, which leaves those terms out
  guard,  ///< all share code whose loads test their indices
};

BorderStrategy border_strategy(const Nest& nest, size_t axis);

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

/// A loop over the whole pieces of a range, and then the rest. With `unrolls`, all is peeled.
void loop_and_peel(loop::Emitter& emitter, const Affine& origin, const TileClass& range,
                   int64_t size, bool unrolls,
                   const std::function<void(const Affine&, const TileClass&)>& piece);

}  // namespace veritune
