#pragma once

#include <vector>

#include "graph/kernel.h"
#include "schedule/nest.h"
#include "support/machine.h"

namespace veritune {

/// The schedules of one kernel that are worth trying on one CPU. All that it returns are
/// effective schedules, so different ones give different code.
class Space {
 public:
  Space(Kernel kernel, Machine machine);

  /// One element at a time, in one task: the last resort.
  Schedule plain() const;

  /// The analytic model's choice, found by coordinate descent on its estimate.
  Schedule best_guess() const;

  /// What changing one decision of `schedule` can give, grouped by decision: each stage's tile,
  /// each stage's loops, and the block.
  std::vector<std::vector<Schedule>> moves(const Schedule& schedule) const;

  double estimate(const Schedule& schedule) const;

  /// Whether it has this kernel's number of stages and axes.
  bool admits(const Schedule& schedule) const;

 private:
  std::vector<Schedule> tile_moves(const Schedule& schedule, size_t stage) const;
  std::vector<Schedule> loop_moves(const Schedule& schedule, size_t stage) const;
  std::vector<Schedule> block_moves(const Schedule& schedule) const;
  std::vector<Schedule> settled(const std::vector<Schedule>& schedules) const;
  Schedule cheapest(Schedule best, const std::vector<Schedule>& others) const;

  Kernel kernel_;
  Machine machine_;
  std::vector<Stage> stages_;
};

}  // namespace veritune
