#include "tune/search.h"

#include <algorithm>
#include <cmath>

namespace veritune {

void Search::move_to(const Schedule& incumbent) {
  mark_tried(to_string(incumbent));
  new_centre_ = incumbent;
}

std::vector<Search::Neighbour> Search::plausible(const std::vector<Schedule>& schedules,
                                                 const Schedule& centre) const {
  const double limit = space_.error_factor() * space_.estimate(centre);
  std::vector<Neighbour> neighbours;
  for (const Schedule& schedule : schedules) {
    const double cycles = space_.estimate(schedule);
    if (cycles > limit) continue;
    neighbours.push_back(
        {LearnedCostModel::features_of(schedule, cycles, space_), to_string(schedule), schedule});
  }
  return neighbours;
}

void Search::learn(const Schedule& first, const Schedule& second, double ratio) {
  cost_model_.learn(LearnedCostModel::features_of(first, space_.estimate(first), space_),
                    LearnedCostModel::features_of(second, space_.estimate(second), space_), ratio);
}

void Search::remember(const Schedule& favourite) {
  std::vector<Schedule> all;
  for (const std::vector<Schedule>& moves : space_.moves(favourite)) {
    all.insert(all.end(), moves.begin(), moves.end());
  }
  around_favourite_.untried = plausible(all, favourite);
}

void Search::find_neighbours() {
  if (!new_centre_) return;
  const std::vector<std::vector<Schedule>> moves = space_.moves(*new_centre_);
  groups_.resize(moves.size());
  for (size_t group = 0; group < moves.size(); ++group) {
    groups_[group].untried = plausible(moves[group], *new_centre_);
  }
  new_centre_.reset();
}

std::optional<Schedule> Search::propose(std::mt19937_64& random) {
  find_neighbours();
  Group* next = nullptr;
  const auto consider = [&](Group& group) {
    std::erase_if(group.untried, [&](const Neighbour& one) { return tried_.contains(one.text); });
    if (!group.untried.empty() && (next == nullptr || group.proposed < next->proposed)) {
      next = &group;
    }
  };
  consider(around_favourite_);
  std::ranges::for_each(groups_, consider);
  if (next == nullptr) return std::nullopt;

  // One rejection is enough to send what shares a new decision with it behind all the rest.
  std::vector<double> risks;
  for (const Neighbour& one : next->untried) risks.push_back(rejections_.risk(one.schedule));
  const double too_risky = std::ranges::min(risks) < 0.5 ? 0.5 : 1;
  std::vector<std::pair<double, size_t>> ranked;
  for (size_t i = 0; i < risks.size(); ++i) {
    if (risks[i] >= too_risky) continue;
    ranked.emplace_back(cost_model_.predict(next->untried[i].features) / std::pow(1 - risks[i], 2),
                        i);
  }
  std::ranges::sort(ranked);
  // The top of a ranking is full of near twins, so the reach widens as the group is explored.
  const double reach =
      std::min<double>(static_cast<double>(ranked.size()), 4 + 4 * next->proposed++);
  const double draw = std::uniform_real_distribution()(random);
  const Neighbour& chosen = next->untried[ranked[static_cast<size_t>(reach * draw * draw)].second];
  mark_tried(chosen.text);
  return chosen.schedule;
}

}  // namespace veritune
