// How accurately floats are summed, in any layout, schedule or target.
//
// Terms are added one after another only within a block. The blocks' sums are added in turn if they
// are few, and else with compensation, so the error stops growing with the number of terms.
#pragma once

#include <algorithm>

#include "graph/traits.h"

namespace veritune {

/// A product's blocks are longer, because ending one interrupts a loop that is bound by arithmetic.
inline constexpr int64_t product_block = 256;
inline constexpr int64_t sum_block = 32;
inline constexpr int64_t most_uncompensated_blocks = 32;

/// A Scatter has nowhere to keep partial sums. With more updates than this along its axis, a
/// float32 one adds in float64.
inline constexpr int64_t most_scattered_terms = 256;

inline int64_t block_length(const Node& sum) {
  return sum.is<Contraction>() ? product_block : sum_block;
}

/// The most roundings that any of a sum's terms goes through.
inline int64_t most_roundings(const Node& sum, int64_t terms) {
  constexpr int64_t between_lanes = 32;
  if (sum.is<Scatter>()) return terms;
  return std::min(terms, block_length(sum) + most_uncompensated_blocks + between_lanes);
}

/// Whether adding its terms one after another could take a sum of floats well beyond that.
inline bool is_long_sum(const Node& node) {
  if (!accumulates(node) || combiner_of(node) != ScalarOp::add) return false;
  const Extent count = node.is<Prefix>() ? node.shape()[node.as<Prefix>()->axis]
                                         : element_count(reduced_extents(node));
  const int64_t terms = count.bounds().high;
  return terms > 4 * most_roundings(node, terms);
}

/// `updates` is the shape of the node's last operand.
inline bool is_long_scatter(const Node& node, const Extents& updates) {
  const auto* scatter = node.as<Scatter>();
  return scatter != nullptr && scatter->combiner == ScalarOp::add &&
         node.type.dtype == DType::float32 &&
         !surely_at_most(updates[scatter->axis], most_scattered_terms);
}

}  // namespace veritune
