#include "tune/region_tuner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "support/statistics.h"

namespace veritune {
namespace {

bool is_complete(const Contest::Team& team) {
  return !team.empty() && std::ranges::all_of(team, &Task::has_incumbent);
}

double seconds_of(const Contest::Team& team) {
  double total = 0;
  for (const Task* task : team) total += task->seconds();
  return total;
}

/// Tuning seldom gains much over 10%, so the chance halves with each such step of the gap.
double catch_up_chance(double closeness) {
  return 0.7 * std::pow(closeness, 6);
}

}  // namespace

std::vector<double> chances_of(Workbench& bench, const Region& region) {
  constexpr size_t most_contenders = 3;
  constexpr double widest_gap = 1.4;
  if (region.alternatives.size() == 1) return {1};
  const std::vector<double> estimates = estimate_alternatives(bench, region);
  std::vector<double> sorted = estimates;
  std::ranges::sort(sorted);
  const double limit = sorted.size() < most_contenders
                           ? sorted.back()
                           : std::min(sorted[most_contenders - 1], widest_gap * sorted[0]);
  std::vector<double> chances;
  for (const double estimate : estimates) {
    const double closeness = estimate > sorted[0] ? sorted[0] / estimate : 1;
    chances.push_back(estimate <= limit ? catch_up_chance(closeness) : 0);
  }
  chances[preferred_alternative(bench, region)] = 1;
  return chances;
}

Contest::Contest(Workbench& bench, const Region& region, std::vector<Team> teams, int64_t uses)
    : bench_(bench),
      digest_(digest_of(region)),
      teams_(std::move(teams)),
      uses_(uses),
      leader_(preferred_alternative(bench, region)),
      first_leader_(leader_) {}

bool Contest::has_changed() const {
  return leader_ != first_leader_ || std::ranges::any_of(teams_[leader_], &Task::has_improved);
}

void Contest::revert() {
  leader_ = first_leader_;
  if (teams_.size() > 1) bench_.records().set_choice(digest_, leader_);
}

double Contest::seconds_in(size_t team, const KernelTimes& times) const {
  double total = 0;
  for (const Task* task : teams_[team]) {
    const auto found = times.find(digest_of(task->kernel()));
    total += found != times.end() ? found->second : 0;
  }
  return total * static_cast<double>(uses_);
}

void Contest::settle(bool cold_weights) {
  if (teams_.size() == 1) return;
  if (is_complete(leader()) && std::ranges::count_if(teams_, is_complete) == 1) return;
  int64_t changes = 0;
  Team runners;
  std::vector<Candidate> candidates;
  for (const Team& team : teams_) {
    if (!is_complete(team)) continue;
    for (Task* task : team) {
      changes += task->incumbent_changes();
      runners.push_back(task);
      candidates.push_back(task->incumbent());
    }
  }
  if (runners.empty() || std::exchange(changes_seen_, changes) == changes) return;

  const Race race = bench_.race(candidates, 3 * rounds_for(seconds_of(runners)), cold_weights);
  if (!race.verdict.passed()) {
    std::ranges::for_each(runners, &Task::retest);
    return;
  }
  double least = std::numeric_limits<double>::infinity();
  for (size_t team = 0, runner = 0; team < teams_.size(); ++team) {
    if (!is_complete(teams_[team])) continue;
    double total = 0;
    for (size_t member = 0; member < teams_[team].size(); ++member) {
      total += median(race.seconds[runner++]);
    }
    if (total < least) {
      least = total;
      leader_ = team;
    }
  }
  bench_.records().set_choice(digest_, leader_);
}

bool Contest::has_runner() const {
  return std::ranges::any_of(teams_, is_complete);
}

double Contest::seconds() const {
  return static_cast<double>(uses_) * seconds_of(teams_[leader_]);
}

int64_t Contest::calls_of(const Task& task) const {
  return uses_ * std::ranges::count(teams_[leader_], &task);
}

double Contest::stake_of(const Task& task) const {
  double stake = 0;
  for (size_t team = 0; team < teams_.size(); ++team) {
    const auto appearances = static_cast<double>(std::ranges::count(teams_[team], &task));
    if (appearances == 0 || !is_complete(teams_[team])) continue;
    const double closeness = std::min(1.0, seconds_of(teams_[leader_]) / seconds_of(teams_[team]));
    stake += appearances * (team == leader_ ? 1 : catch_up_chance(closeness));
  }
  return stake * static_cast<double>(uses_);
}

}  // namespace veritune
