#pragma once

#include <string>
#include <vector>

#include "tune/kernel_tuner.h"
#include "tune/model_benchmark.h"

namespace veritune {

/// For each of a region's alternatives, about how likely it is to turn out the fastest: 1 for the
/// preferred one, and 0 if it is not worth checking and timing.
std::vector<double> chances_of(CompileContext& context, const Region& region);

/// One kind of region, and which of its alternatives is ahead.
class RegionTuner {
 public:
  using Kernels = std::vector<KernelTuner*>;

  /// An alternative that has no chance is empty. The model has `uses` such
  /// regions.
  RegionTuner(CompileContext& context, const Region& region, std::vector<Kernels> alternatives,
              int64_t uses);

  const std::vector<Kernels>& alternatives() const { return alternatives_; }
  const Kernels& leader() const { return alternatives_[leader_]; }

  /// Races the alternatives' incumbents, if any has changed, and records the winner.
  void settle(bool cold_weights);

  /// Whether its kernels are no longer those that it began with.
  bool has_changed() const;
  /// Goes back to the alternative that it began with, also in the records.
  void revert();
  /// What these regions add to a whole model, as it began or as it is now.
  double seconds_before(const KernelTimes& times) const { return seconds_in(first_leader_, times); }
  double seconds_now(const KernelTimes& times) const { return seconds_in(leader_, times); }

  /// Whether some alternative has an incumbent for each of its kernels.
  bool has_runner() const;
  /// What these regions add to the model's time.
  double seconds() const;

  /// How often the model launches a tuner's kernel in these regions.
  int64_t calls_of(const KernelTuner& tuner) const;

  /// How much the model gains for each second that `tuner` gains. An alternative that is behind
  /// counts for as much as it is likely to catch up.
  double stake_of(const KernelTuner& tuner) const;

 private:
  double seconds_in(size_t choice, const KernelTimes& times) const;

  CompileContext& context_;
  std::string digest_;
  std::vector<Kernels> alternatives_;
  int64_t uses_;
  size_t leader_;
  size_t first_leader_;
  int64_t changes_seen_ = -1;
};

}  // namespace veritune
