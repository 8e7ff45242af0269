#include "schedule/space.h"

#include <algorithm>
#include <set>
#include <utility>

#include "schedule/cost.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

constexpr int most_rows = 14;

/// Sizes that cut `extent` into a few or many nearly equal multiples of `quantum`.
std::set<int64_t> block_sizes(int64_t extent, int64_t quantum) {
  std::set<int64_t> sizes;
  for (const int64_t parts : {1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 256}) {
    sizes.insert(std::min(extent, round_up(ceil_div(extent, parts), quantum)));
  }
  for (const int64_t multiple : {1, 2, 3, 4, 6}) sizes.insert(std::min(extent, multiple * quantum));
  return sizes;
}

}  // namespace

Space::Space(Kernel kernel, Machine machine)
    : kernel_(std::move(kernel)), machine_(std::move(machine)), stages_(stages_of(kernel_)) {}

Schedule Space::plain() const {
  return {kernel_.shape(), std::vector<StageSchedule>(stages_.size())};
}

double Space::estimate(const Schedule& schedule) const {
  return estimate_cycles(kernel_, stages_, resolve(stages_, schedule), machine_);
}

bool Space::admits(const Schedule& schedule) const {
  return schedule.stages.size() == stages_.size() &&
         schedule.block.size() == kernel_.shape().size();
}

Schedule Space::cheapest(Schedule best, const std::vector<Schedule>& others) const {
  double least = estimate(best);
  for (const Schedule& other : others) {
    if (const double cycles = estimate(other); cycles < least) {
      least = cycles;
      best = other;
    }
  }
  return best;
}

Schedule Space::best_guess() const {
  // The two loop orders want different blocks, so descent would not cross from one to the other.
  std::vector<Schedule> ends;
  for (const bool vectors_outer : {false, true}) {
    Schedule schedule = plain();
    schedule.stages.back().vectors_outer = vectors_outer;
    for (int round = 0; round < 2; ++round) {
      for (size_t stage = 0; stage < stages_.size(); ++stage) {
        schedule = cheapest(schedule, tile_moves(schedule, stage));
      }
      schedule = cheapest(schedule, block_moves(schedule));
      for (size_t stage = 0; stage < stages_.size(); ++stage) {
        schedule = cheapest(schedule, loop_moves(schedule, stage));
      }
    }
    ends.push_back(resolve(stages_, schedule).effective());
  }
  return cheapest(ends[0], ends);
}

std::vector<std::vector<Schedule>> Space::moves(const Schedule& schedule) const {
  std::vector<std::vector<Schedule>> groups{block_moves(schedule)};
  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    groups.push_back(tile_moves(schedule, stage));
    groups.push_back(loop_moves(schedule, stage));
  }
  return groups;
}

std::vector<Schedule> Space::tile_moves(const Schedule& schedule, size_t stage) const {
  const IsaTraits& isa = traits_of(machine_.isa);
  const Stage& own = stages_[stage];
  const int64_t inner = own.axes[own.reduced.back()];
  const bool is_padded = std::ranges::any_of(own.terms, &Read::padded);
  std::vector<Schedule> found;
  for (const auto& [along_terms, merge_rows] :
       {std::pair(false, false), std::pair(false, true), std::pair(true, false)}) {
    if ((merge_rows && is_padded) || (along_terms && inner < isa.lanes)) continue;
    for (const int vectors : {1, 2, 3, 4, 6, 8}) {
      for (int rows = 1; rows <= most_rows && rows * vectors < isa.registers; ++rows) {
        Schedule& changed = found.emplace_back(schedule);
        StageSchedule& tile = changed.stages[stage];
        tile.lanes = isa.lanes;
        tile.vectors = vectors;
        tile.rows = rows;
        tile.along_terms = along_terms;
        tile.merge_rows = merge_rows;
        if (inner <= 7) tile.unroll = static_cast<int>(inner);
        // Panels of packed weights must not straddle blocks.
        if (stage + 1 == stages_.size() && !along_terms && !changed.block.empty()) {
          changed.block.back() = round_up(changed.block.back(), int64_t{isa.lanes} * vectors);
        }
      }
    }
  }
  return settled(found);
}

std::vector<Schedule> Space::loop_moves(const Schedule& schedule, size_t stage) const {
  const Stage& own = stages_[stage];
  const int64_t inner = own.axes[own.reduced.back()];
  std::vector<Schedule> found;
  for (const int unroll :
       inner <= 7 ? std::vector{1, static_cast<int>(inner)} : std::vector{1, 2, 4}) {
    for (const auto& [vectors_outer, prefetch] :
         {std::pair(false, false), std::pair(true, false), std::pair(true, true)}) {
      StageSchedule& loops = found.emplace_back(schedule).stages[stage];
      loops.unroll = unroll;
      loops.vectors_outer = vectors_outer;
      loops.prefetch = prefetch;
    }
  }
  return settled(found);
}

std::vector<Schedule> Space::block_moves(const Schedule& schedule) const {
  // A block is cut along the vector axis, and along one other axis. Of the remaining axes, those
  // further out are cut into single elements and those further in stay whole.
  const Shape& shape = kernel_.shape();
  Schedule whole = schedule;
  whole.block = shape;
  const Nest nest = resolve(stages_, whole).nests.back();
  const bool has_columns = nest.vector_axis < shape.size();
  std::vector<Shape> blocks{shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == nest.vector_axis) continue;
    const bool is_row = axis == nest.row_axis;
    for (const int64_t size : block_sizes(shape[axis], is_row ? nest.schedule.rows : 1)) {
      Shape& block = blocks.emplace_back(shape);
      std::fill_n(block.begin(), axis, 1);
      block[axis] = size;
    }
  }
  std::vector<Schedule> found;
  for (const int64_t columns :
       block_sizes(has_columns ? shape[nest.vector_axis] : 1, nest.width())) {
    for (const Shape& block : blocks) {
      Schedule& changed = found.emplace_back(Schedule{block, schedule.stages});
      if (has_columns) changed.block[nest.vector_axis] = columns;
    }
  }
  return settled(found);
}

std::vector<Schedule> Space::settled(const std::vector<Schedule>& schedules) const {
  std::set<Schedule> distinct;
  for (const Schedule& schedule : std::set(schedules.begin(), schedules.end())) {
    const Tiling tiling = resolve(stages_, schedule);
    bool fits = true;
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      fits = fits && registers_needed(stages_[stage], tiling.nests[stage]) <=
                         traits_of(machine_.isa).registers;
    }
    if (fits) distinct.insert(tiling.effective());
  }
  return {distinct.begin(), distinct.end()};
}

}  // namespace veritune
