#pragma once

#include <string>
#include <vector>

#include "tune/task.h"

namespace veritune {

/// One kind of region, and which of its alternatives is ahead.
class Contest {
 public:
  using Team = std::vector<Task*>;

  /// One team for each alternative; the model has `uses` such regions.
  Contest(Workbench& bench, const Region& region, std::vector<Team> teams, int64_t uses);

  /// Races the alternatives' incumbents, if any has changed, and records the winner.
  void settle(bool cold_weights);

  /// Whether some alternative has an incumbent for each of its kernels.
  bool has_runner() const;
  /// What these regions add to the model's time.
  double seconds() const;

  /// How often the model launches a task's kernel in these regions.
  int64_t calls_of(const Task& task) const;

  /// How much the model gains for each second that `task` gains. An alternative that is behind
  /// counts for as much as it is likely to catch up.
  double stake_of(const Task& task) const;

 private:
  Workbench& bench_;
  std::string digest_;
  std::vector<Team> teams_;
  int64_t uses_;
  size_t leader_;
  int64_t changes_seen_ = -1;
};

}  // namespace veritune
