#include "schedule/space/open_space.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/lengths.h"

namespace veritune {
namespace {

/// Whether every task along that axis would add up the same open sums again.
bool repeats_open_sums(const std::vector<Stage>& stages, const Tiling& tiling, size_t axis) {
  for (size_t position = 0; position + 1 < stages.size(); ++position) {
    const Stage& stage = stages[position];
    const auto is_open = [&](size_t reduced) { return stage.axes[reduced].is_open(); };
    const auto follows = [&](const Span& span) { return span.begin.uses(axis); };
    if (std::ranges::any_of(stage.reduced, is_open) &&
        std::ranges::none_of(tiling.nests[position].spans, follows)) {
      return true;
    }
  }
  return false;
}

/// Where two extents happen to be equal, stages join that are apart otherwise.
Schedule for_other_stages(Schedule schedule, const std::vector<Stage>& from,
                          const std::vector<Stage>& to) {
  const std::vector<StageSchedule> tiles = std::exchange(schedule.stages, {});
  for (const Stage& stage : to) {
    const ValueId wanted = stage.reduction.value_or(stage.result);
    const auto holder = std::ranges::find_if(from, [&](const Stage& other) {
      return other.reduction == wanted || std::ranges::count(other.epilogue, wanted) > 0;
    });
    const StageSchedule& tile = tiles.at(holder - from.begin());
    const bool is_alike = holder->reduction == stage.reduction;
    schedule.stages.push_back(is_alike ? tile : StageSchedule{.lanes = tile.lanes});
  }
  return schedule;
}

}  // namespace

OpenSpace::OpenSpace(const Kernel& kernel, const Machine& machine, bool takes_steps)
    : stages_(stages_of(kernel)),
      is_offloaded_(machine.accelerator.has_value()),
      takes_steps_(takes_steps),
      typical_(at_typical_lengths(kernel), machine) {
  const std::set<Symbol> symbols = symbols_of(kernel);
  const auto varying =
      std::ranges::count_if(symbols, [](const auto& it) { return it.typical > 1; });
  for (const double scale : {0.22, 0.55, 1.0, 2.3}) {
    const double factor = std::pow(scale, 1 / real(std::max<int64_t>(varying, 1)));
    const auto scaled = [&](const Symbol& symbol) {
      return symbol.typical > 1 || varying == 0 ? std::llround(real(symbol.typical) * factor) : 1;
    };
    samples_.emplace_back(specialized(kernel, lengths_of(symbols, scaled)), machine);
    if (!takes_steps) continue;
    // Only what has been carried over can be empty, and that stays long.
    const auto one_row = [&](const Symbol& it) { return it.low == 0 ? 4 * scaled(it) : it.low; };
    samples_.emplace_back(specialized(kernel, lengths_of(symbols, one_row)), machine);
  }
}

Schedule OpenSpace::opened(Schedule schedule) const {
  const Stage& last = stages_.back();
  const Nest nest = resolve(typical_.stages(), schedule).nests.back();
  schedule = for_other_stages(schedule, typical_.stages(), stages_);
  // The outermost long axis stays cut, so that a task's work and scratch do not grow with it.
  bool is_inner = false;
  for (size_t axis = 0; axis < last.rank; ++axis) {
    if (!last.axes[axis].is_open()) continue;
    const int64_t typical = last.axes[axis].typical();
    const bool is_merged = nest.schedule.merge_rows && axis == nest.row_axis;
    const bool may_span = is_merged || (is_inner && !is_offloaded_);
    if ((may_span && schedule.block[axis] >= typical) ||
        repeats_open_sums(stages_, resolve(stages_, schedule), axis)) {
      schedule.block[axis] = whole_axis;
    }
    is_inner = is_inner || typical > 1;
  }
  return resolve(stages_, schedule).effective();
}

Schedule OpenSpace::closed(const Schedule& schedule) const {
  return typical_.effective(for_other_stages(schedule, stages_, typical_.stages()));
}

bool OpenSpace::admits(const Schedule& schedule) const {
  return typical_.admits(closed(schedule)) &&
         !(is_offloaded_ && scratch_needed(stages_, resolve(stages_, schedule)).is_open());
}

double OpenSpace::estimate(const Schedule& schedule) const {
  double sum = 0;
  for (const Space& sample : samples_) {
    sum += std::log(sample.estimate(for_other_stages(schedule, stages_, sample.stages())));
  }
  return std::exp(sum / real(std::ssize(samples_)));
}

Schedule OpenSpace::with_best_blocks(const Schedule& schedule) const {
  if (is_offloaded_) return opened(schedule);  // its blocks are a few tiles at any length
  const auto cheapest = [&](const Schedule& start, const std::vector<Schedule>& moves) {
    std::set<Schedule> candidates{start};
    for (const Schedule& other : moves) candidates.insert(opened(other));
    return std::ranges::min(candidates, {}, [&](const Schedule& it) { return estimate(it); });
  };
  Schedule best = cheapest(opened(schedule), typical_.block_moves(schedule));
  if (!takes_steps_ || stages_.back().terms.size() < 2) return best;
  // A tile that suits many rows may not suit the few of a step.
  for (size_t group = 1; group <= 2 * stages_.size(); ++group) {
    best = cheapest(best, typical_.moves(closed(best))[group]);
  }
  return cheapest(best, typical_.block_moves(closed(best)));
}

}  // namespace veritune
