#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace veritune {

/// What one launch computes: a small graph with one output. Its inputs are the launch's
/// arguments. Its only constants are scalars and tables, which are baked into the code.
struct Kernel {
  Graph graph;

  /// For each input, whether it is a weight: known when compiling, and finite. Only a weight can
  /// be packed, and only against a weight may the zeros of padding be skipped.
  std::vector<bool> weights;

  /// The shape of the tensor that the result is a slice of: a Concat's, or else its own.
  Extents enclosing;

  /// Every schedule then combines its terms in the same order.
  bool is_reproducible = false;

  ValueId result() const { return graph.outputs().front().value; }
  const Extents& shape() const { return graph[result()].shape(); }
  bool is_weight(ValueId value) const;
  bool is_open() const { return graph.is_open() || enclosing.is_open(); }
};

/// Those of its graph, and of its `enclosing` shape.
std::set<Symbol> symbols_of(const Kernel& kernel);

/// The static kernel for a length for each symbol, by its number.
Kernel specialized(const Kernel& kernel, std::span<const int64_t> lengths);
Kernel at_typical_lengths(const Kernel& kernel);

/// A small matrix that is the second factor of a kernel's contraction, or null. Its rows run along
/// an axis of the result, and its columns along the one reduced axis. The terms of its zeros are
/// left out, whatever the other factor is.
const Tensor* table_of(const Graph& graph, const Node& node);
bool has_table(const Kernel& kernel);
/// Whether the node is a Contraction of 16-bit floats or of bytes.
bool has_narrow_factors(const Graph& graph, const Node& node);
bool has_narrow_factors(const Kernel& kernel);
/// The share of a table's entries that are not zero.
double density_of(const Tensor& table);

/// How many terms of a product one probe can cover, if the kernel then normalises rows of that
/// length. A sum of n terms of 12 bits and either sign is about 2,500 sqrt(n), and a row of such
/// sums has to add up to less than 2^24.
inline double terms_in_normalized_row(int64_t length) {
  return 36e6 / static_cast<double>(length) / static_cast<double>(length);
}

/// Whether the node is a Gather whose index is ANDed with its extent less one. Whatever
/// bits a probe makes it from, such an index is in range.
bool has_masked_index(const Graph& graph, const Node& node);

/// cast(round(x) + zero), of float32 to an integer of 16 bits or fewer, which takes few
/// instructions as a whole.
struct SaturatedRounding {
  std::vector<ValueId> nodes;  ///< from the `round` to the cast
  int32_t zero = 0;
};

/// The one that starts at this value of a kernel, if any.
std::optional<SaturatedRounding> saturated_rounding_at(const Graph& kernel, ValueId value);

/// For each value, the value that ends its stage; `no_stage` for what is never computed.
///
/// A stage is one loop nest that stores one value. It holds at most one Reduce or Contraction,
/// and the Elementwise, View and Gather nodes of its own shape that nothing outside it reads. A
/// Scatter, a Prefix or a Sort is a stage by itself. A Gather's operands come from memory, but for
/// a masked index.
std::vector<ValueId> assign_stages(const Graph& graph);
inline constexpr ValueId no_stage = static_cast<ValueId>(-1);

/// Kernels with the same digest can share schedules, code and verdicts.
std::string digest_of(const Kernel& kernel);

/// A short description for people, such as "conv 3x3 k=576 -> 1x56x56x64".
std::string describe(const Kernel& kernel);

/// The operations on floats or bytes that its reductions cannot avoid; terms in padding do not
/// count. An open kernel has no such number.
double operation_count(const Kernel& kernel);

}  // namespace veritune
