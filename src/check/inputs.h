// The inputs on which a whole model is checked, unless it is given others. Artifacts store the
// answer to them, so they belong to the format.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "runtime/format.h"

namespace veritune {

/// For each input, what it is drawn from if it holds integers.
using Ranges = std::vector<format::Range>;

/// The ranges to try, in order, until the model takes its inputs. Nothing says whether an integer
/// is an index, a mask or a count, so where it may be one, it is 0 or 1.
std::vector<Ranges> ranges_to_try(const Graph& model);

std::vector<Tensor> generated_inputs(const Signature& inputs, const Ranges& ranges);
NamedTensors generated_inputs_by_name(const format::ModelT& model);

/// Unlike the first, to see whether the outputs depend on them at all.
std::vector<Tensor> other_inputs(const Signature& inputs, const Ranges& ranges);

}  // namespace veritune
