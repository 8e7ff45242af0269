#include "diagnose/oracle/oracle.h"

#include <algorithm>

#include "check/model/noise.h"
#include "diagnose/oracle/disturbances.h"
#include "diagnose/oracle/narrow_bounds.h"
#include "support/os/parallel.h"

namespace veritune::diagnose {
namespace {

using reference::Evaluated;
using reference::Mode;

Tensor in_own_dtypes(const Evaluated& it, const Role& role) {
  return rounded_as_declared(it.result, role);
}

bool are_same(const Tensor& first, const Tensor& second) {
  return std::ranges::equal(first.bytes(), second.bytes());
}

}  // namespace

Oracle::Oracle(Graph model, Run inputs)
    : model_(std::move(model)),
      inputs_(std::move(inputs)),
      widened_(model_),
      is_cheap_(is_cheap_to_evaluate(model_)),
      most_steps_(reference::step_allowance(model_, inputs_)) {
  const std::vector<Samples> samples = sample();
  std::vector<std::optional<Tolerance>> tolerances(samples.size());
  parallel_for(tolerances.size(), [&](size_t i) { tolerances[i].emplace(samples[i]); });
  for (std::optional<Tolerance>& tolerance : tolerances) {
    if (tolerance) tolerances_.push_back(std::move(*tolerance));
  }
}

void Oracle::derive_bounds() {
  Run right;
  for (const Tolerance& tolerance : tolerances_) right.push_back(tolerance.right());
  std::vector<std::vector<double>> bounds = narrow_bounds(widened_, inputs_, right);
  for (size_t i = 0; i < bounds.size(); ++i) tolerances_[i].limit_to(std::move(bounds[i]));
}

std::optional<Run> Oracle::attempt(const Graph& graph, const Run& inputs, Mode mode,
                                   const reference::Interception& intercept) const {
  return reference::evaluate_within(most_steps_, graph, widened_.convert(inputs), mode, intercept);
}

std::optional<Run> Oracle::answer_to(const Run& inputs) const {
  return attempt(widened_.graph(), inputs, Mode::drifting,
                 [&](const Evaluated& it) { return in_own_dtypes(it, widened_.role(it)); });
}

std::optional<Run> Oracle::recording(Mode mode, const Rounding& round, Decisions& taken) const {
  taken.clear();
  return attempt(widened_.graph(), inputs_, mode, [&](const Evaluated& it) {
    const Role& role = widened_.role(it);
    Tensor result = round(it, role);
    if (role.decides) taken[{&it.graph, it.value}].push_back(result);
    return result;
  });
}

std::optional<Run> Oracle::replaying(Mode mode, const Rounding& round, const Decisions& taken,
                                     bool forces_all) const {
  std::map<Decisions::key_type, size_t> trips;
  return attempt(widened_.graph(), inputs_, mode, [&](const Evaluated& it) {
    const Role& role = widened_.role(it);
    if (!(forces_all ? role.decides : role.follows_reference())) return round(it, role);
    const auto found = taken.find({&it.graph, it.value});
    const size_t trip = trips[{&it.graph, it.value}]++;
    const bool is_known = found != taken.end() && trip < found->second.size();
    return is_known ? decided_as(it, found->second[trip]) : round(it, role);
  });
}

/// It takes the exact run's decisions, since a jump is no noise and would hide a fault.
std::optional<Run> Oracle::noisy_run(size_t seed) const {
  std::mt19937_64 random(seed);
  const auto round = [&](const Evaluated& it, const Role& role) {
    return jittered(it, role, it.node().is<Input>() && &it.graph == &widened_.graph(), random);
  };
  return replaying(Mode::drifting, round, decisions_, false);
}

/// In float64 a loop may never end, or an index leave its range. The model's own dtypes then rule.
Run Oracle::exact_run() {
  if (const auto wide = recording(Mode::wide, rounded_if_due, decisions_)) return *wide;
  decisions_.clear();
  return reference::evaluate(model_, inputs_, Mode::typed);
}

std::vector<Samples> Oracle::sample() {
  std::vector<Samples> samples;
  for (const auto& [name, value] : model_.outputs()) {
    samples.push_back({model_[value].type.dtype, widened_.role(value).is_coarse, {}});
  }
  const auto add_exact = [&] {
    const Run exact = exact_run();
    for (size_t i = 0; i < samples.size(); ++i) samples[i].wide = exact[i];
  };
  const auto add_noisy = [&](size_t first, size_t count, bool with_exact) {
    std::vector<std::optional<Run>> runs(count);
    parallel_for(count + (with_exact ? 1 : 0), [&](size_t i) {
      if (i == count) return add_exact();
      runs[i] = noisy_run(first + i);
    });
    for (const std::optional<Run>& run : runs) {
      for (size_t i = 0; run && i < samples.size(); ++i) samples[i].noisy.push_back((*run)[i]);
    }
  };
  if (widened_.has_decisions()) add_exact();
  add_noisy(0, is_cheap_ ? 8 : 1, !widened_.has_decisions());
  if (!is_cheap_ && std::ranges::any_of(samples, &Samples::wants_more_noise)) {
    add_noisy(1, 4, false);
  }
  if (std::ranges::any_of(samples, &Samples::wants_typed)) {
    const std::optional<Run> typed = replaying(Mode::typed, in_own_dtypes, decisions_, false);
    for (size_t i = 0; typed && i < samples.size(); ++i) samples[i].typed = (*typed)[i];
  }
  return samples;
}

std::vector<std::optional<Run>> Oracle::results_of(std::span<const Experiment> experiments) {
  std::vector<std::optional<Run>> results(experiments.size());
  parallel_for(results.size(), [&](size_t i) {
    const auto known = results_.find(experiments[i].name);
    results[i] = known != results_.end() ? known->second : experiments[i].run();
  });
  for (size_t i = 0; i < results.size(); ++i) results_[experiments[i].name] = results[i];
  return results;
}

std::optional<Oracle::Flip> Oracle::flip(size_t seed) const {
  Decisions taken;
  const auto shake = [&](const Evaluated& it, const Role& role) { return shaken(it, role, seed); };
  if (!recording(Mode::wide, shake, taken)) return std::nullopt;
  bool has_flipped = false;
  std::vector<ValueId> flipped;
  for (const auto& [place, results] : taken) {
    const auto exact = decisions_.find(place);
    if (exact != decisions_.end() && std::ranges::equal(results, exact->second, are_same)) continue;
    has_flipped = true;
    if (place.first == &widened_.graph()) flipped.push_back(place.second);
  }
  if (!has_flipped) return std::nullopt;
  const std::optional<Run> outputs = replaying(Mode::wide, rounded_if_due, taken, true);
  return outputs ? std::optional(Flip{*outputs, flipped}) : std::nullopt;
}

}  // namespace veritune::diagnose
