// Probes for a kernel with an exponential between two products, through which no sum stays exact.
#pragma once

#include <map>

#include "check/kernel/plans.h"

namespace veritune {

struct Attention {
  ValueId queries;  ///< these three are arguments
  ValueId keys;
  ValueId values;
  int64_t depth;  ///< the terms of a score
  double scale;   ///< of the scores, on their way to the maximum
};

std::optional<Attention> as_attention(const Graph& graph);

/// For each argument, in an attentive probe. The scores are exact, and lie far enough apart for a
/// few of them to make each result, so that an error in one term is not lost in its bound. Part 1
/// has only negative scores.
std::map<ValueId, probe::Recipe> attentive_recipes(const Graph& graph, const Attention& attention,
                                                   const ProbePlan& plan);

}  // namespace veritune
