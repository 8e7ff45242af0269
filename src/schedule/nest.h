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
  Extent extent;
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
  /// The terms of the innermost reduced axis that one instruction adds: 1, or `dot_terms`.
  int64_t terms_per_step = 1;

  int items = 1;  ///< of the group that shares it
  /// The reduced axis whose positions are dealt out to the items that share a tile.
  size_t split_axis = 0;
  int local_terms = 0;
  bool double_buffered = false;
  /// The earlier stage whose scratch its results replace, element by element.
  std::optional<size_t> overwrites = {};

  bool is_shared() const { return items > 1; }
  int64_t width() const { return int64_t{schedule.lanes} * schedule.vectors; }
  /// Whether the read, if it is packed, lies in panels along the vector axis.
  bool has_panels_of(const Read& read) const {
    return !schedule.along_terms && !schedule.matrix && uses(read.access, vector_axis);
  }
};

/// The steps of a product of nibbles whose sums fit in 16 bits, and so are added together.
inline constexpr int nibble_steps = 4;

/// A matrix unit serves a grid of so many tiles, whose items are a subgroup.
inline constexpr int64_t matrix_rows = 8;
inline constexpr int64_t matrix_columns = 4;
/// Each of a row's items brings that many of the terms that the subgroup multiplies at once.
inline constexpr int matrix_lanes = 8;
inline constexpr int matrix_terms = matrix_lanes * matrix_columns;

/// One direction of the grid of register tiles that covers a stage's part of a task.
struct TileAxis {
  size_t axis;
  size_t merged_axis;  ///< the axis further out that it continues across, or else the same one
  int64_t step;
  Extent count;
  Extent scale = 1;  ///< its positions for each one on `merged_axis`

  bool is_used_by(const Read& read) const {
    return uses(read.access, axis) || uses(read.access, merged_axis);
  }
};

/// Outermost first. Along the last one lie the tiles of neighbouring items.
std::vector<TileAxis> tile_axes_of(const Stage& stage, const Nest& nest);
Extent tile_count(const Stage& stage, const Nest& nest);

/// The registers that hold a whole tile's results, and the lanes of each.
int result_registers(const Nest& nest);
int result_lanes(const Nest& nest);
/// How many of them the items that share a tile exchange at once.
int exchanged_registers(const Nest& nest);
/// The elements of scratch through which they do.
int64_t exchange_size(const Nest& nest);

/// Where a long sum's blocks end: after each `length` positions of one of its reduced axes.
struct SumBlocks {
  size_t axis;
  int64_t length;
  int64_t count;  ///< in the whole sum, at most
};

/// Nothing if one block holds all the terms. Unless lanes run along the terms, no choice of the
/// schedule moves the blocks.
std::optional<SumBlocks> sum_blocks_of(const Stage& stage, const Nest& nest);

/// What an earlier stage keeps for the later ones, with any padding of its rows.
Extents box_of(const Stage& stage, const Nest& nest);

struct Tiling {
  Extents block;
  Extents block_counts;
  std::vector<Nest> nests;
  int group = 1;

  /// Schedules that give the same code have the same effective schedule.
  Schedule effective() const;
};

Tiling resolve(const std::vector<Stage>& stages, const Schedule& schedule);

/// In words of 4 bytes.
Extent scratch_needed(const std::vector<Stage>& stages, const Tiling& tiling);

/// The part of a dimension that an index reaches while the axes cover their spans.
Span reach_of(const Affine& index, const std::vector<Span>& spans);

/// The layout that a schedule wants for a weight: packed[i] = weight.flat[source(i)]. Lanes past
/// the end of the vector axis may hold anything, and `source` may leave the weight for them.
struct Packing {
  Shape shape;
  Affine source;
  std::vector<size_t> axes;  ///< the stage's axis behind each dimension, but for those of lanes
};

/// One task reads a panel of a tile's width after the other. The items of a group read side by
/// side instead, so for them the whole axis is one panel.
/// The terms of one step lie together in each lane.
Packing packing_of(const Stage& stage, const Nest& nest, const Read& read);

}  // namespace veritune
