#include "schedule/space/space.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <set>

#include "schedule/cost/cpu_cost.h"
#include "schedule/cost/gpu_cost.h"
#include "schedule/space/obstacles.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

/// OpenCL's widest vector.
constexpr int most_lanes = 16;

/// The instructions in a tile's epilogue beyond which it only takes longer to compile.
constexpr double longest_epilogue = 2048;

/// A CPU behind a driver is still a CPU, but the driver decides on its threads and vectors.
Machine as_scheduled(Machine machine) {
  if (machine.accelerator && machine.accelerator->family == Family::cpu) {
    machine.threads = static_cast<int>(machine.accelerator->units);
    while (traits_of(machine.isa).lanes > std::max<int64_t>(machine.accelerator->lanes, 4)) {
      machine.isa = machine.isa == Isa::avx512 ? Isa::avx2 : Isa::sse2;
    }
  }
  return machine;
}

const SchedulePolicy& policy_for(const Machine& machine) {
  return machine.accelerator && machine.accelerator->family != Family::cpu ? gpu_policy
                                                                           : cpu_policy;
}

}  // namespace

Space::Space(Kernel kernel, Machine machine)
    : kernel_(std::move(kernel)),
      machine_(as_scheduled(std::move(machine))),
      stages_(stages_of(kernel_)),
      policy_(policy_for(machine_)),
      has_obstacle_(machine_.accelerator && obstacle_to(kernel_, *machine_.accelerator)) {}

Schedule Space::effective(const Schedule& schedule) const {
  return resolve(stages_, schedule).effective();
}

/// Groups of up to 64 items, cut from the last axes.
Schedule Space::one_tile_each(const StageSchedule& tile) const {
  const int64_t items = std::min<int64_t>(largest_group(machine_), 64);
  Schedule schedule{kernel_.shape(), std::vector(stages_.size(), tile), static_cast<int>(items)};
  int64_t left = items;
  for (size_t axis = schedule.block.size(); axis-- > 0;) {
    if (axis == stages_.back().scanned) continue;
    const int64_t step = axis + 1 == schedule.block.size() ? tile.lanes : 1;
    schedule.block[axis] = std::min(schedule.block[axis], left * step);
    left /= ceil_div(schedule.block[axis], step);
  }
  return effective(schedule);
}

Schedule Space::scalar() const {
  if (machine_.accelerator) return one_tile_each({});
  return {kernel_.shape(), std::vector<StageSchedule>(stages_.size())};
}

std::vector<Schedule> Space::fallback_schedules() const {
  if (machine_.accelerator) return {one_tile_each({.lanes = 4}), scalar()};
  return {scalar()};
}

double Space::estimate(const Schedule& schedule) const {
  const Tiling tiling = resolve(stages_, schedule);
  if (!is_within_limits(tiling)) return std::numeric_limits<double>::infinity();
  return policy_.estimate(kernel_, stages_, tiling, machine_);
}

bool Space::admits(const Schedule& schedule) const {
  return schedule.stages.size() == stages_.size() &&
         schedule.block.size() == kernel_.shape().size() &&
         is_within_limits(resolve(stages_, schedule));
}

bool Space::is_within_limits(const Tiling& tiling) const {
  if (!machine_.accelerator) return true;
  if (has_obstacle_) return false;
  const Accelerator& device = *machine_.accelerator;
  const int64_t local_memory = traits_of(device.family).local_memory > 0 ? device.local_memory : 0;
  for (size_t position = 0; position < stages_.size(); ++position) {
    const Stage& stage = stages_[position];
    const Nest& nest = tiling.nests[position];
    if (nest.schedule.lanes > most_lanes || nest.terms_per_step > 1 ||
        (nest.schedule.matrix && !device.has_matrix_units)) {
      return false;
    }
    for (size_t term = 0; term < stage.terms.size(); ++term) {
      // Packing pads the vector axis by less than a tile.
      const int64_t size = element_count(stage.terms[term].shape);
      const int64_t columns = stage.axes[nest.vector_axis];
      const bool is_padded = nest.packed[term] && nest.has_panels_of(stage.terms[term]);
      if (is_padded && !fits_in_a_buffer(ceil_div(size, columns) * round_up(columns, nest.width()),
                                         stage.terms[term].dtype, device)) {
        return false;
      }
    }
  }
  return tiling.group <= device.largest_group &&
         scratch_needed(stages_, tiling) * int64_t{sizeof(float)} <= local_memory;
}

bool Space::has_modest_tiles(const Tiling& tiling) const {
  for (size_t position = 0; position < stages_.size(); ++position) {
    const Stage& stage = stages_[position];
    const Nest& nest = tiling.nests[position];
    const int copies = nest.schedule.rows * (nest.schedule.along_terms ? 1 : nest.schedule.vectors);
    if (copies > 1 && copies * epilogue_length(kernel_.graph, stage) > longest_epilogue) {
      return false;
    }
    if (!policy_.fits_in_registers(stage, nest, machine_)) return false;
  }
  return true;
}

std::vector<Schedule> Space::settled(const std::vector<Schedule>& schedules) const {
  std::set<Schedule> distinct;
  for (const Schedule& schedule : std::set(schedules.begin(), schedules.end())) {
    const Tiling tiling = resolve(stages_, schedule);
    if (has_modest_tiles(tiling) && is_within_limits(tiling)) distinct.insert(tiling.effective());
  }
  return {distinct.begin(), distinct.end()};
}

Schedule Space::cheapest(Schedule best, const std::vector<Schedule>& others) const {
  double least = estimate(best);
  for (const Schedule& other : settled(others)) {
    if (const double cycles = estimate(other); cycles < least) {
      least = cycles;
      best = other;
    }
  }
  return best;
}

Schedule Space::descend(Schedule schedule) const {
  // A block too large for local memory has no tile that is admitted.
  if (!admits(schedule)) schedule = cheapest(schedule, policy_.blocks(context(), schedule));
  for (int round = 0; round < (policy_.wants_groups ? 3 : 2); ++round) {
    const Schedule before = schedule;
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      schedule = cheapest(schedule, policy_.tiles(context(), schedule, stage));
    }
    schedule = cheapest(schedule, policy_.blocks(context(), schedule));
    for (size_t stage = 0; stage < stages_.size(); ++stage) {
      schedule = cheapest(schedule, policy_.loops(context(), schedule, stage));
    }
    if (policy_.wants_groups) schedule = cheapest(schedule, group_moves(context(), schedule));
    if (schedule == before) break;
  }
  return effective(schedule);
}

Schedule Space::best_guess() const {
  constexpr size_t most_descents = 3;
  const Schedule plain =
      policy_.wants_groups ? scalar()
                           : Schedule{kernel_.shape(), std::vector<StageSchedule>(stages_.size())};
  std::vector<Schedule> starts = policy_.starts(context(), plain);
  if (starts.size() > most_descents) {
    std::multimap<double, Schedule> ranked;
    for (const Schedule& start : settled(starts)) ranked.emplace(estimate(start), start);
    starts = {plain};
    for (const auto& [cycles, start] : ranked | std::views::take(most_descents)) {
      starts.push_back(start);
    }
  }
  for (Schedule& start : starts) start = descend(start);
  return std::ranges::min(starts, {}, [&](const Schedule& end) { return estimate(end); });
}

std::vector<Schedule> Space::block_moves(const Schedule& schedule) const {
  return settled(policy_.blocks(context(), schedule));
}

std::vector<std::vector<Schedule>> Space::moves(const Schedule& schedule) const {
  std::vector<std::vector<Schedule>> groups{block_moves(schedule)};
  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    groups.push_back(settled(policy_.tiles(context(), schedule, stage)));
    groups.push_back(settled(policy_.loops(context(), schedule, stage)));
  }
  if (machine_.accelerator) groups.push_back(settled(group_moves(context(), schedule)));
  return groups;
}

}  // namespace veritune
