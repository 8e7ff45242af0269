#pragma once

#include "graph/graph.h"

namespace veritune {

/// The rules of the graph IR. Throws InputError unless `node` may be added to `graph`.
void validate(const Graph& graph, const Node& node);

}  // namespace veritune
