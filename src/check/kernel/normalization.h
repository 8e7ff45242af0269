// A kernel with a normalisation next to its product. The root is never exact, so covering probes
// have to keep it out of the way.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace veritune {

/// The first factor is `normalized * scale + shift`. With a scale of zero it is exactly the shift.
struct NormalizedFactor {
  ValueId value;
  ValueId scale;  ///< these two are arguments
  ValueId shift;
};

std::optional<NormalizedFactor> normalized_factor(const Graph& graph);

/// If the product's rows are normalised: how many of its terms one probe can cover.
std::optional<double> terms_before_normalization(const Graph& graph);

}  // namespace veritune
