#include "tune/search.h"

#include <algorithm>

namespace veritune {
namespace {

/// The model is seldom wrong by more than this factor about two neighbours.
constexpr double plausible = 1.5;

}  // namespace

void Search::move_to(const Schedule& incumbent) {
  mark_tried(to_string(incumbent));
  new_centre_ = incumbent;
}

void Search::rank_neighbours() {
  if (!new_centre_) return;
  const double limit = plausible * space_.estimate(*new_centre_);
  const std::vector<std::vector<Schedule>> moves = space_.moves(*new_centre_);
  new_centre_.reset();
  groups_.resize(moves.size());
  for (size_t group = 0; group < moves.size(); ++group) {
    std::vector<std::pair<double, Schedule>> scored;
    for (const Schedule& schedule : moves[group]) {
      scored.emplace_back(space_.estimate(schedule), schedule);
    }
    std::ranges::sort(scored);
    groups_[group].ranked.clear();
    for (const auto& [cycles, schedule] : scored) {
      if (cycles <= limit) groups_[group].ranked.push_back(schedule);
    }
  }
}

std::optional<Schedule> Search::propose(std::mt19937_64& random) {
  rank_neighbours();
  Group* next = nullptr;
  for (Group& group : groups_) {
    std::erase_if(group.ranked,
                  [&](const Schedule& one) { return tried_.contains(to_string(one)); });
    if (!group.ranked.empty() && (next == nullptr || group.proposed < next->proposed)) {
      next = &group;
    }
  }
  if (next == nullptr) return std::nullopt;
  // The top of a ranking is full of near twins, so the reach widens as the group is explored.
  const double reach =
      std::min<double>(static_cast<double>(next->ranked.size()), 4 + 4 * next->proposed++);
  const double draw = std::uniform_real_distribution()(random);
  Schedule chosen = next->ranked[static_cast<size_t>(reach * draw * draw)];
  mark_tried(to_string(chosen));
  return chosen;
}

}  // namespace veritune
