#pragma once

#include <map>
#include <string>

#include "schedule/schedule.h"

namespace veritune {

/// What rejections say about schedules not yet tried. A driver that miscompiles one kernel tends to
/// miscompile those that share a decision with it, whatever they compute, so all tuners share this.
class RejectionHistory {
 public:
  void learn(const Schedule& schedule, bool passed);
  /// From 0 to below 1: how often the most suspect of its decisions has been rejected. A decision
  /// is cleared by the schedules that passed with it.
  double risk(const Schedule& schedule) const;

 private:
  struct Tally {
    int passed = 0;
    int rejected = 0;
  };

  std::map<std::string, Tally> tallies_;  ///< by decision
  bool has_rejection_ = false;
};

}  // namespace veritune
