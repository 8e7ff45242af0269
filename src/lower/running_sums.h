// The totals of long sums, as graph/summation.h describes them.
#pragma once

#include <optional>
#include <vector>

#include "loop/expression.h"

namespace veritune {

/// A register that values are added into. A compensated one carries each addition's rounding error
/// into the next.
class RunningSum {
 public:
  /// It starts as zero, with the type of `like`.
  RunningSum(loop::Expression like, bool is_compensated);

  void add(loop::Expression value) const;
  loop::Expression total() const { return total_; }

 private:
  loop::Expression total_;
  std::optional<loop::Expression> error_;
};

/// The totals behind a tile's accumulators, which then hold one block of terms at a time.
class BlockedSums {
 public:
  BlockedSums(loop::Emitter& emitter, const std::vector<loop::Register>& accumulators,
              int64_t block_count);

  /// Moves the accumulators into the totals.
  void end_block() const;
  /// Leaves the whole sums in the accumulators.
  void finish() const;

 private:
  std::vector<std::pair<loop::Expression, RunningSum>> sums_;
};

}  // namespace veritune
