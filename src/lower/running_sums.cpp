#include "lower/running_sums.h"

#include <cmath>

#include "graph/summation.h"
#include "loop/math.h"

namespace veritune {

RunningSum::RunningSum(loop::Expression like, bool is_compensated) : total_(constant(like, 0)) {
  if (is_compensated) error_ = constant(like, 0);
}

void RunningSum::add(loop::Expression value) const {
  if (!error_) {
    return total_.emitter->update(total_.number, loop::Op::add, {total_.number, value.number});
  }
  const auto [sum, lost] = two_sum(total_, value + *error_);
  assign(total_, sum);
  // The error of an infinite sum is NaN, which must not replace it.
  assign(*error_, select(less(abs(lost), INFINITY), lost, 0));
}

BlockedSums::BlockedSums(loop::Emitter& emitter, const std::vector<loop::Register>& accumulators,
                         int64_t block_count) {
  for (const loop::Register number : accumulators) {
    const loop::Expression accumulator{&emitter, number};
    sums_.emplace_back(accumulator,
                       RunningSum(accumulator, block_count > most_uncompensated_blocks));
  }
}

void BlockedSums::end_block() const {
  for (const auto& [accumulator, sum] : sums_) {
    sum.add(accumulator);
    assign(accumulator, constant(accumulator, 0));
  }
}

void BlockedSums::finish() const {
  for (const auto& [accumulator, sum] : sums_) assign(accumulator, accumulator + sum.total());
}

}  // namespace veritune
