// Each pass returns a graph with the same inputs, outputs and meaning.
#pragma once

#include "graph/graph.h"

namespace veritune {

/// Runs a pass on the graph, and on every body in it.
Graph run_everywhere(Graph (*pass)(const Graph&), const Graph& graph);

/// Replaces every node that depends on no input by its value. No kernel then sees an empty tensor.
Graph fold_constants(const Graph& graph);

/// Removes copies that change nothing, and moves what keeps kernels from fusing: nested concats,
/// zero padding before a contraction, and reshapes before an epilogue.
Graph simplify(const Graph& graph);

/// Folds constant scales and shifts after a contraction, such as a BatchNorm, into its weights
/// and one bias. The only pass that changes rounding.
Graph fold_scales(const Graph& graph);

/// Reorders the axes of intermediate tensors so that the channels of a convolution come last.
Graph choose_layouts(const Graph& graph);

/// Inserts the copies that give every output and every operand of a Concat a kernel of its own,
/// which can then write it straight into place.
Graph insert_copies(const Graph& graph);

}  // namespace veritune
