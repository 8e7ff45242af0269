#include <algorithm>
#include <set>

#include "schedule/cost/cpu_cost.h"
#include "schedule/space/moves.h"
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

/// The stage whose arithmetic can hide the most of the next task's traffic.
std::optional<size_t> longest_product(const MoveContext& context) {
  const auto work = [](const Stage& stage) {
    return stage.terms.size() == 2 && !stage.table ? int64_t{element_count(stage.axes)} : 0;
  };
  const auto longest = std::ranges::max_element(context.stages, {}, work);
  if (context.machine.accelerator || work(*longest) == 0 || context.kernel.shape().empty()) {
    return std::nullopt;
  }
  return longest - context.stages.begin();
}

std::vector<Schedule> tile_moves(const MoveContext& context, const Schedule& schedule,
                                 size_t stage) {
  const IsaTraits& isa = traits_of(context.machine.isa);
  const Stage& own = context.stages[stage];
  const int64_t inner = own.axes[own.reduced.back()];
  // Moving each lane out to an address and back in takes several times as long as the loads.
  const int lanes = own.chases ? 1 : isa.lanes / own.words;
  const bool is_padded = std::ranges::any_of(own.terms, &Read::padded);
  // Only a product gains from filling the registers. Other tiles just take longer to compile.
  const int largest = own.terms.size() == 2 ? isa.registers - 1 : 8;
  std::vector<Schedule> found;
  for (const auto& [along_terms, merge_rows] :
       {std::pair(false, false), std::pair(false, true), std::pair(true, false)}) {
    if (own.table && (along_terms || merge_rows)) continue;
    if ((merge_rows && is_padded) || (along_terms && inner < std::min(lanes, 8))) continue;
    for (const int vectors : {1, 2, 3, 4, 6, 8}) {
      for (int rows = 1; rows <= (own.table ? 1 : most_rows) && rows * vectors <= largest; ++rows) {
        Schedule& changed = found.emplace_back(schedule);
        StageSchedule& tile = changed.stages[stage];
        tile.lanes = lanes;
        tile.vectors = vectors;
        tile.rows = rows;
        tile.along_terms = along_terms;
        tile.merge_rows = merge_rows;
        if (inner <= 7) tile.unroll = static_cast<int>(inner);
        // Panels of packed weights must not straddle blocks.
        if (stage + 1 == context.stages.size() && !along_terms && !changed.block.empty()) {
          changed.block.back() = round_up(changed.block.back(), int64_t{lanes} * vectors);
        }
      }
    }
  }
  return found;
}

std::vector<Schedule> loop_moves(const MoveContext& context, const Schedule& schedule,
                                 size_t stage) {
  const Stage& own = context.stages[stage];
  const int64_t inner = own.axes[own.reduced.back()];
  std::vector<Schedule> found;
  for (const int unroll :
       inner <= 7 ? std::vector{1, static_cast<int>(inner)} : std::vector{1, 2, 4}) {
    for (const auto& [vectors_outer, prefetch] :
         {std::pair(false, false), std::pair(true, false), std::pair(true, true)}) {
      StageSchedule& loops = found.emplace_back(schedule).stages[stage];
      loops.unroll = unroll;
      loops.vectors_outer = vectors_outer;
      loops.prefetch = prefetch && !context.machine.accelerator;
      if (longest_product(context) != stage) continue;
      Schedule other = found.back();
      other.stages[stage].stream = !other.stages[stage].stream;
      found.push_back(std::move(other));
    }
  }
  return found;
}

std::vector<Schedule> block_moves(const MoveContext& context, const Schedule& schedule) {
  // A block is cut along the vector axis, and along one other axis. Of the remaining axes, those
  // further out are cut into single elements and those further in stay whole.
  const Shape& shape = context.kernel.shape();
  Schedule whole = schedule;
  whole.block = shape;
  Nest nest = resolve(context.stages, whole).nests.back();
  // A product of rows has no vectors in its result, but its columns are worth cutting all the same.
  if (const Stage& last = context.stages.back();
      last.terms.size() == 2 && last.partials > 1 && !nest.outer_axes.empty()) {
    nest.vector_axis = nest.outer_axes.back();
  }
  const bool has_columns = nest.vector_axis < shape.size();
  std::set<Shape> blocks{shape};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis == nest.vector_axis) continue;
    const bool is_row = axis == nest.row_axis;
    for (const int64_t size : block_sizes(shape[axis], is_row ? nest.schedule.rows : 1)) {
      Shape block = shape;
      std::fill_n(block.begin(), axis, 1);
      block[axis] = size;
      blocks.insert(block);
      // Or those are cut too, if they lie between the rows and the vectors, as attention's heads
      // do.
      for (size_t inner = axis + 1; is_row && has_columns && inner < nest.vector_axis; ++inner) {
        block[inner] = 1;
      }
      blocks.insert(block);
    }
  }
  const std::optional<size_t> streamer = longest_product(context);
  std::vector<Schedule> found;
  for (const int64_t columns :
       block_sizes(has_columns ? shape[nest.vector_axis] : 1, nest.width())) {
    for (const Shape& block : blocks) {
      Schedule& changed = found.emplace_back(schedule);
      changed.block = block;
      if (has_columns) changed.block[nest.vector_axis] = columns;
      // Streaming pays only with small blocks, and those only with it.
      if (!streamer || changed.stages[*streamer].stream) continue;
      Schedule streaming = changed;
      streaming.stages[*streamer].stream = true;
      if (columns == shape.back()) found.push_back(std::move(streaming));
    }
  }
  return found;
}

bool fits_in_registers(const Stage& stage, const Nest& nest, const Machine& machine) {
  return registers_needed(stage, nest, machine) <= traits_of(machine.isa).registers;
}

/// The two loop orders want different blocks, so descent would not cross from one to the other.
std::vector<Schedule> cpu_starts(const MoveContext& /*context*/, const Schedule& plain) {
  std::vector<Schedule> found(2, plain);
  found[1].stages.back().vectors_outer = true;
  return found;
}

}  // namespace

const SchedulePolicy cpu_policy{tile_moves,        loop_moves,      block_moves, cpu_starts,
                                fits_in_registers, estimate_cycles, 1.5,         false};

}  // namespace veritune
