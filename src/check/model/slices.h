#pragma once

#include "graph/graph.h"

namespace veritune {

/// The same model, in which a product with a large weight takes a few of its columns at a time. The
/// reference widens a whole factor, which for a vocabulary's is several times the model's size.
Graph with_sliced_weights(const Graph& model);

}  // namespace veritune
