// Helpers for the tables of probes.fbs.
#pragma once

#include "probe/periodic.h"
#include "probe/summary.h"
#include "runtime/format/format.h"

namespace veritune {

/// A kernel ships after this many launches. A fault that strikes one launch in three survives four
/// launches a fifth of the time, and this many once in 17,000.
inline constexpr int shipping_launches = 24;

namespace format {

inline Recipe from_recipe(const probe::Recipe& recipe) {
  const probe::Needles& needles = recipe.needles;
  return {recipe.seed,
          recipe.low,
          recipe.high,
          recipe.exponent,
          recipe.density,
          recipe.background,
          recipe.phase,
          recipe.odd,
          {needles.stride, needles.period, needles.position, needles.value},
          recipe.wild};
}

inline probe::Recipe to_recipe(const Recipe& recipe) {
  const Needles& needles = recipe.needles();
  return {recipe.seed(),
          recipe.low(),
          recipe.high(),
          recipe.exponent(),
          recipe.density(),
          recipe.background(),
          recipe.phase(),
          recipe.odd(),
          {needles.stride(), needles.period(), needles.position(), needles.value()},
          recipe.wild()};
}

/// With no answer yet.
inline std::shared_ptr<ProbeT> make_probe(const std::string& name,
                                          const std::vector<Recipe>& recipes) {
  auto probe = std::make_shared<ProbeT>();
  probe->name = name;
  probe->recipes = recipes;
  return probe;
}

inline std::shared_ptr<SummaryT> from_summary(const probe::Summary& it) {
  return make<SummaryT>(it.digest, it.sums, it.bounds, it.unjudged);
}

inline probe::Summary to_summary(const SummaryT& it) {
  return {it.digest, it.sums, it.bounds, it.unjudged};
}

inline std::shared_ptr<PeriodsT> from_periods(const probe::Periods& periods) {
  auto stored = std::make_shared<PeriodsT>();
  for (const auto& [extent, small_extent, margin, period, repeats] : periods) {
    stored->axes.emplace_back(extent, small_extent, margin, period, repeats);
  }
  return stored;
}

/// Of an argument, or of the result after the last.
inline probe::Periods periods_of(const ProbeT& probe, size_t buffer) {
  probe::Periods periods;
  if (probe.periods.empty()) return periods;
  for (const PeriodicAxis& it : probe.periods.at(buffer)->axes) {
    periods.push_back({it.extent(), it.small_extent(), it.margin(), it.period(), it.repeats()});
  }
  return periods;
}

/// The first launch runs its tasks backwards, so there are at least two.
inline int launches_for(const ProbesT& probes) {
  return std::max(static_cast<int>(probes.probes.size()),
                  probes.is_for_tails ? 2 : shipping_launches);
}

/// Of a kernel that has been saved.
inline std::vector<std::shared_ptr<ProbesT>> stored_probes(const KernelT& kernel) {
  std::vector all = kernel.more_probes;
  all.insert(all.begin(), kernel.probes);
  return all;
}

inline DType dtype_of(const ProbesT& probes, size_t buffer) {
  return static_cast<DType>(probes.dtypes.at(buffer));
}

inline DType result_dtype(const ProbesT& probes) {
  return dtype_of(probes, probes.sizes.size());
}

/// A probe's answer, or its miniature's, as a vector that lives as long as the probe.
inline Tensor answer_of(const ProbesT& probes, size_t probe) {
  const std::vector<uint8_t>& bytes = probes.probes.at(probe)->expected;
  const DType dtype = result_dtype(probes);
  return Tensor::borrow({dtype, {static_cast<int64_t>(bytes.size() / size_of(dtype))}},
                        bytes.data());
}

}  // namespace format
}  // namespace veritune
