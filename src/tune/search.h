#pragma once

#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "schedule/space/space.h"
#include "tune/learned_cost_model.h"
#include "tune/rejection_history.h"

namespace veritune {

/// Coordinate descent on measured times: proposes an untried schedule that differs from the
/// incumbent in one decision, favouring what the corrected analytic model ranks high, and putting
/// off what resembles a rejected one.
class Search {
 public:
  Search(Space space, const RejectionHistory& rejections, LearnedCostModel& cost_model)
      : space_(std::move(space)), rejections_(rejections), cost_model_(cost_model) {}

  const Space& space() const { return space_; }
  /// The second schedule took `ratio` times as long as the first.
  void learn(const Schedule& first, const Schedule& second, double ratio);

  /// Makes `incumbent` the centre of later proposals.
  void move_to(const Schedule& incumbent);
  /// Proposes this schedule's neighbours too. It is for a favourite that failed: the scalar
  /// schedule that replaced it is many steps from anything fast.
  void remember(const Schedule& favourite);
  /// False if it was tried before.
  bool mark_tried(const std::string& schedule) { return tried_.insert(schedule).second; }
  /// Nothing once every neighbour that could plausibly win has been tried.
  std::optional<Schedule> propose(std::mt19937_64& random);

 private:
  struct Neighbour {
    LearnedCostModel::Features features;
    std::string text;
    Schedule schedule;
  };
  struct Group {
    std::vector<Neighbour> untried;
    int proposed = 0;
  };

  std::vector<Neighbour> plausible(const std::vector<Schedule>& schedules,
                                   const Schedule& centre) const;
  void find_neighbours();

  Space space_;
  const RejectionHistory& rejections_;
  LearnedCostModel& cost_model_;
  std::optional<Schedule> new_centre_;
  std::vector<Group> groups_;  ///< one for each decision
  Group around_favourite_;
  std::set<std::string> tried_;
};

}  // namespace veritune
