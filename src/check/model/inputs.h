#pragma once

#include <vector>

#include "graph/graph.h"
#include "runtime/format/stored_answer.h"

namespace veritune {

/// The ranges to try, in order, until the model takes its generated inputs. Nothing says whether an
/// integer is an index, a mask or a count, so where it may be one, it is 0 or 1.
std::vector<Ranges> ranges_to_try(const Graph& model);

}  // namespace veritune
