#pragma once

#include "schedule/space/space.h"

namespace veritune {

/// Turns the schedules of an open kernel at its typical lengths into schedules for all lengths.
class OpenSpace {
 public:
  /// With `takes_steps`, half of all runs are expected to bring a single row.
  OpenSpace(const Kernel& kernel, const Machine& machine, bool takes_steps = false);

  /// With blocks that span the open axes which it does not pay to cut.
  Schedule opened(Schedule schedule) const;
  /// The same at the typical lengths.
  Schedule closed(const Schedule& schedule) const;
  /// An accelerator's local memory cannot grow with a length.
  bool admits(const Schedule& schedule) const;
  /// The same tiles, in the blocks that suit short and long inputs best. For steps, the tiles
  /// may change too.
  Schedule with_best_blocks(const Schedule& schedule) const;
  /// The geometric mean of the cycles at several lengths.
  double estimate(const Schedule& schedule) const;

 private:
  std::vector<Stage> stages_;
  bool is_offloaded_;
  bool takes_steps_;
  Space typical_;
  std::vector<Space> samples_;
};

}  // namespace veritune
