#include "tune/region_tuner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "support/statistics.h"

namespace veritune {
namespace {

bool have_incumbents(const RegionTuner::Kernels& kernels) {
  return !kernels.empty() && std::ranges::all_of(kernels, &KernelTuner::has_incumbent);
}

double seconds_of(const RegionTuner::Kernels& kernels) {
  double total = 0;
  for (const KernelTuner* tuner : kernels) total += tuner->seconds();
  return total;
}

/// Tuning seldom gains much over 10%, so the chance halves with each such step of the gap.
double catch_up_chance(double closeness) {
  return 0.7 * std::pow(closeness, 6);
}

}  // namespace

std::vector<double> chances_of(CompileContext& context, const Region& region) {
  constexpr size_t most_contenders = 3;
  constexpr double widest_gap = 1.4;
  if (region.alternatives.size() == 1) return {1};
  const std::vector<double> estimates = estimate_alternatives(context, region);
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
  chances[preferred_alternative(context, region)] = 1;
  return chances;
}

RegionTuner::RegionTuner(CompileContext& context, const Region& region,
                         std::vector<Kernels> alternatives, int64_t uses)
    : context_(context),
      digest_(digest_of(region)),
      alternatives_(std::move(alternatives)),
      uses_(uses),
      leader_(preferred_alternative(context, region)),
      first_leader_(leader_) {}

bool RegionTuner::has_changed() const {
  return leader_ != first_leader_ ||
         std::ranges::any_of(alternatives_[leader_], &KernelTuner::has_improved);
}

void RegionTuner::revert() {
  leader_ = first_leader_;
  if (alternatives_.size() > 1) context_.records().set_choice(digest_, leader_);
}

double RegionTuner::seconds_in(size_t choice, const KernelTimes& times) const {
  double total = 0;
  for (const KernelTuner* tuner : alternatives_[choice]) {
    const auto found = times.find(digest_of(tuner->kernel()));
    total += found != times.end() ? found->second : 0;
  }
  return total * static_cast<double>(uses_);
}

void RegionTuner::settle(bool cold_weights) {
  if (alternatives_.size() == 1) return;
  if (have_incumbents(leader()) && std::ranges::count_if(alternatives_, have_incumbents) == 1) {
    return;
  }
  int64_t changes = 0;
  Kernels runners;
  std::vector<Candidate> candidates;
  for (const Kernels& kernels : alternatives_) {
    if (!have_incumbents(kernels)) continue;
    for (KernelTuner* tuner : kernels) {
      changes += tuner->incumbent_changes();
      runners.push_back(tuner);
      candidates.push_back(tuner->incumbent());
    }
  }
  if (runners.empty() || std::exchange(changes_seen_, changes) == changes) return;

  const Race race = context_.race(candidates, 3 * rounds_for(seconds_of(runners)), cold_weights);
  if (!race.verdict.passed()) {
    std::ranges::for_each(runners, &KernelTuner::retest);
    return;
  }
  double least = std::numeric_limits<double>::infinity();
  for (size_t choice = 0, runner = 0; choice < alternatives_.size(); ++choice) {
    if (!have_incumbents(alternatives_[choice])) continue;
    double total = 0;
    for (size_t member = 0; member < alternatives_[choice].size(); ++member) {
      total += median(race.seconds[runner++]);
    }
    if (total < least) {
      least = total;
      leader_ = choice;
    }
  }
  context_.records().set_choice(digest_, leader_);
}

bool RegionTuner::has_runner() const {
  return std::ranges::any_of(alternatives_, have_incumbents);
}

double RegionTuner::seconds() const {
  return static_cast<double>(uses_) * seconds_of(alternatives_[leader_]);
}

int64_t RegionTuner::calls_of(const KernelTuner& tuner) const {
  return uses_ * std::ranges::count(alternatives_[leader_], &tuner);
}

double RegionTuner::stake_of(const KernelTuner& tuner) const {
  double stake = 0;
  for (size_t choice = 0; choice < alternatives_.size(); ++choice) {
    const auto appearances = static_cast<double>(std::ranges::count(alternatives_[choice], &tuner));
    if (appearances == 0 || !have_incumbents(alternatives_[choice])) continue;
    const double closeness =
        std::min(1.0, seconds_of(alternatives_[leader_]) / seconds_of(alternatives_[choice]));
    stake += appearances * (choice == leader_ ? 1 : catch_up_chance(closeness));
  }
  return stake * static_cast<double>(uses_);
}

}  // namespace veritune
