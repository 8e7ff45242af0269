#pragma once

#include <optional>
#include <random>
#include <set>
#include <string>

#include "schedule/space.h"

namespace veritune {

/// Coordinate descent on measured times: proposes an untried schedule that differs from the
/// incumbent in one decision, favouring what the analytic model ranks high.
class Search {
 public:
  explicit Search(Space space) : space_(std::move(space)) {}

  /// Makes `incumbent` the centre of later proposals.
  void move_to(const Schedule& incumbent);

  void mark_tried(const std::string& schedule) { tried_.insert(schedule); }

  /// Nothing once every neighbour that could plausibly win has been tried.
  std::optional<Schedule> propose(std::mt19937_64& random);

 private:
  struct Group {
    std::vector<Schedule> ranked;
    int proposed = 0;
  };

  void rank_neighbours();

  Space space_;
  std::optional<Schedule> new_centre_;
  std::vector<Group> groups_;
  std::set<std::string> tried_;
};

}  // namespace veritune
