#include <algorithm>

#include "schedule/cost/gpu_cost.h"
#include "schedule/space/moves.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

/// How many of the last stage's tiles a block holds: along the vector axis, and in all the other
/// directions together.
struct Grid {
  int64_t columns = 1;
  int64_t rows = 1;
};

Grid grid_of(const MoveContext& context, const Schedule& schedule) {
  const Nest nest = resolve(context.stages, schedule).nests.back();
  Grid grid;
  for (const TileAxis& tile_axis : tile_axes_of(context.stages.back(), nest)) {
    (tile_axis.axis == nest.vector_axis ? grid.columns : grid.rows) *= tile_axis.count;
  }
  return grid;
}

/// Gives a schedule the block that holds about that grid of its tiles, and an item for each tile.
Schedule fitted(const MoveContext& context, Schedule schedule, const Grid& grid) {
  const Stage& stage = context.stages.back();
  schedule.block = context.kernel.shape();
  const Nest nest = resolve(context.stages, schedule).nests.back();
  const StageSchedule& tile = nest.schedule;

  std::ranges::fill(schedule.block, 1);
  const auto cover = [&](size_t axis, int64_t extent) {
    if (axis < stage.rank) schedule.block[axis] = std::clamp<int64_t>(extent, 1, stage.axes[axis]);
    return axis < stage.rank ? schedule.block[axis] : 1;
  };
  cover(nest.vector_axis, grid.columns * nest.width());
  const int64_t wanted = grid.rows * tile.rows;
  int64_t left = 1;
  if (tile.merge_rows) {
    const int64_t row = cover(nest.row_axis, stage.axes[nest.row_axis]);
    left = wanted / (row * cover(nest.merged_axis, wanted / row));
  } else {
    left = grid.rows / ceil_div(cover(nest.row_axis, wanted), tile.rows);
  }
  for (size_t level = nest.outer_axes.size(); level-- > 0;) {
    left /= cover(nest.outer_axes[level], left);
  }

  schedule.group = static_cast<int>(largest_group(context.machine));
  return schedule;
}

std::vector<Schedule> gpu_tile_moves(const MoveContext& context, const Schedule& schedule,
                                     size_t stage) {
  const Stage& own = context.stages[stage];
  const int64_t inner = own.axes[own.reduced.back()];
  const bool is_last = stage + 1 == context.stages.size();
  const Grid grid = grid_of(context, schedule);
  std::vector<Schedule> found;
  for (const auto& [along_terms, merge_rows] :
       {std::pair(false, false), std::pair(false, true), std::pair(true, false)}) {
    if (along_terms && inner < 16) continue;
    for (const auto& [vectors, lanes] : {std::pair(1, 1), {1, 2}, {1, 4}, {2, 4}, {1, 8}, {4, 4}}) {
      for (const int rows : {1, 2, 3, 4, 6, 7, 8}) {
        Schedule changed = schedule;
        StageSchedule& tile = changed.stages[stage];
        tile = {lanes, vectors, rows, tile.unroll, along_terms, merge_rows, tile.vectors_outer};
        found.push_back(is_last ? fitted(context, changed, grid) : changed);
      }
    }
  }
  return found;
}

std::vector<Schedule> gpu_loop_moves(const MoveContext& context, const Schedule& schedule,
                                     size_t stage) {
  const Stage& own = context.stages[stage];
  const auto inner = static_cast<int>(std::min<int64_t>(own.axes[own.reduced.back()], 8));
  std::vector<Schedule> found;
  for (const int unroll : inner < 8 ? std::vector{1, inner} : std::vector{1, 2, 4, 8}) {
    for (const bool vectors_outer : {false, true}) {
      StageSchedule& loops = found.emplace_back(schedule).stages[stage];
      loops.unroll = unroll;
      loops.vectors_outer = vectors_outer;
    }
  }
  return found;
}

std::vector<Schedule> gpu_block_moves(const MoveContext& context, const Schedule& schedule) {
  const int64_t most = largest_group(context.machine);
  std::vector<Schedule> found;
  for (int64_t rows = 1; rows <= most; rows *= 2) {
    for (int64_t columns = 1; rows * columns <= most; columns *= 2) {
      found.push_back(fitted(context, schedule, {columns, rows}));
    }
    // Whole rows spare a fused kernel from computing its earlier stages again in each block.
    if (context.stages.size() > 1) found.push_back(fitted(context, schedule, {1 << 24, rows}));
  }
  return found;
}

}  // namespace

const SchedulePolicy gpu_policy{gpu_tile_moves,
                                gpu_loop_moves,
                                gpu_block_moves,
                                fits_in_gpu_registers,
                                estimate_gpu_cycles,
                                3,
                                true};

std::vector<Schedule> group_moves(const MoveContext& context, const Schedule& schedule) {
  const auto most = static_cast<int>(largest_group(context.machine));
  std::vector<Schedule> found;
  const auto add = [&](int group, int local_terms, bool double_buffered = false) {
    Schedule& changed = found.emplace_back(schedule);
    changed.group = group;
    changed.local_terms = local_terms;
    changed.double_buffered = double_buffered;
  };
  for (const int group : {1, 8, 32, 64, 128}) add(std::min(group, most), 0);
  for (const int local_terms : {0, 4, 8, 16, 32, 64}) add(most, local_terms);
  for (const int local_terms : {4, 8, 16, 32}) add(most, local_terms, true);
  return found;
}

}  // namespace veritune
