// A schedule, resolved against a kernel's stages. Lowering and the cost model both start here.
#pragma once

#include <vector>

#include "schedule/schedule.h"
#include "schedule/stage.h"

namespace veritune {

/// The part of an axis that one task covers, before it is clipped to the axis. In `begin`,
/// variable a is the task's block number along axis a of the kernel's result.
struct Span {
  Affine begin;
  int64_t extent;
};

/// One stage's loops. Where the stage lacks an axis, it names its spare one.
struct Nest {
  StageSchedule schedule;   ///< what is left of it after cutting it down to this stage
  std::vector<Span> spans;  ///< for each of the stage's axes
  size_t vector_axis = 0;
  size_t row_axis = 0;
  size_t merged_axis = 0;
  std::vector<size_t> outer_axes;  ///< the rest of the result's axes
  std::vector<bool> packed;        ///< for each of the stage's terms

  int64_t width() const { return int64_t{schedule.lanes} * schedule.vectors; }
};

struct Tiling {
  Shape block;
  Shape block_counts;
  std::vector<Nest> nests;

  /// Schedules that give the same code have the same effective schedule.
  Schedule effective() const;
};

Tiling resolve(const std::vector<Stage>& stages, const Schedule& schedule);

/// The part of a dimension that an index reaches while the axes cover their spans.
Span reach_of(const Affine& index, const std::vector<Span>& spans);

/// The layout that a schedule wants for a weight: packed[i] = weight.flat[source(i)]. Lanes past
/// the end of the vector axis may hold anything, and `source` may leave the weight for them.
struct Packing {
  Shape shape;
  Affine source;
  std::vector<size_t> axes;  ///< the stage's axis behind each dimension, but for a last of lanes
};

Packing packing_of(const Stage& stage, const Nest& nest, const Read& read);

}  // namespace veritune
