// What counts as attention: fusion makes one kernel of nothing else, and the check has probes for
// it.
#pragma once

#include "graph/graph.h"

namespace veritune {

struct Attention {
  ValueId queries;  ///< these three are arguments
  ValueId keys;
  ValueId values;
  int64_t depth;     ///< the terms of a score
  double scale;      ///< of the scores, on their way to the maximum
  bool has_maximum;  ///< which is subtracted from the scores, so that they may be large
};

/// Of a kernel that has two products, and an exponential between them.
std::optional<Attention> as_attention(const Graph& graph);

}  // namespace veritune
