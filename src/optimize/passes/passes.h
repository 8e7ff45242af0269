// Each pass returns a graph with the same inputs, outputs and meaning.
#pragma once

#include "graph/graph.h"

namespace veritune {

/// Runs a pass on the graph, and on every body in it.
Graph run_everywhere(Graph (*pass)(const Graph&), const Graph& graph);

/// Replaces every node that depends on no input by its value. No kernel then sees an empty tensor.
Graph fold_constants(const Graph& graph);

/// The same, but it leaves matrices of bytes narrow, for `multiply_codes` to find.
Graph fold_around_codes(const Graph& graph);

/// Turns products of quantised tensors into products of their bytes, with the zero points and the
/// scales in the epilogue. A sum of dequantised products becomes exact, and is rounded once.
/// A quantised table stays in bytes too.
Graph multiply_codes(const Graph& graph);

/// Shortens the way from codes to the next codes: it merges the constants in between, and lets
/// pools and copies work on bytes.
Graph requantize(const Graph& graph);

/// Computes once what several nodes compute alike, as each layer of a decoder does its mask.
Graph merge_equal_nodes(const Graph& graph);

/// Lets a product read a cache, which is an input with more appended, where it lies. Heads that
/// share a part of it become rows, and a scale on it moves to the other factor, which changes
/// rounding.
Graph read_caches(const Graph& graph);

/// Keeps apart the axes that a model merges only to split them again.
Graph undo_flattening(const Graph& graph);

/// Removes copies that change nothing, and moves what keeps kernels from fusing: nested concats,
/// zero padding before a contraction, and reshapes before an epilogue.
Graph simplify(const Graph& graph);

/// Merges constant scales and shifts after a contraction, such as a BatchNorm, into one scale and
/// one bias. That changes rounding.
Graph merge_scales(const Graph& graph);

/// The same, but with the scale in the weights, as other runtimes have it. It is for diagnosing
/// them, and not for compiling: terms could then overflow or underflow that did not.
Graph fold_scales_into_weights(const Graph& graph);

/// Reorders the axes of intermediate tensors so that the channels of a convolution come last.
Graph choose_layouts(const Graph& graph);

/// Makes reductions read through slices, and write through transpositions, which then need no copy.
Graph absorb_views(const Graph& graph);

/// Widens the rows that products pass to each other, where their pitch would collide in the cache.
Graph pad_pitches(const Graph& graph);

/// Copies a computed second factor whose rows lie far apart or collide in the cache, if many rows
/// of a product read it, and a first one whose channels lie far apart. Pads the input of a long
/// window.
Graph pack_factors(const Graph& graph);

/// Lets a long product of widened float16 or bfloat16 values read them as they were.
Graph narrow_factors(const Graph& graph);

/// Stores a product's weights as float16 or bfloat16, where that holds them exactly.
Graph narrow_weights(const Graph& graph);
/// Whether it has a constant of such a dtype that is no scalar.
bool has_narrow_weights(const Graph& graph);

/// Adds a long Scatter's updates in float64, as graph/summation.h says.
Graph widen_scatters(const Graph& graph);

/// Inserts the copies that give every output and every operand of a Concat a kernel of its own,
/// which can then write it straight into place.
Graph insert_copies(const Graph& graph);

/// Takes back the copy of an input that an output starts with. The runtime makes that copy instead,
/// unless the two lie at one address. It is not for a loop's body.
Graph extend_in_place(const Graph& graph);

}  // namespace veritune
