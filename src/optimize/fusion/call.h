#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "graph/kernel/kernel.h"

namespace veritune {

/// Another way to compute one value of a graph, as a graph of its own.
struct Rewrite {
  ValueId replaced;
  /// Its one output is the value. If it has `weights`, they are its first input.
  Graph graph;
  std::vector<ValueId> sources;            ///< what its other inputs are
  std::function<Constant()> weights = {};  ///< worked out only for a rewrite that is chosen
};

/// A kernel, applied to values of the graph that it was cut from.
struct Call {
  Kernel kernel;
  std::vector<ValueId> arguments;
  ValueId result;
  size_t body = 0;  ///< the graph, by its position in `graphs_in`
  /// If set, the values are those of its graph, until it has been spliced in.
  std::shared_ptr<const Rewrite> rewrite = {};
  /// A bool scalar, without which the kernel is not launched.
  std::optional<ValueId> condition = {};
  /// It writes the result of the calls before it, in the rare runs that leave them out.
  bool is_fallback = false;
  /// What each of the kernel's symbols stands for.
  Extents lengths = {};
};

/// One way to compute a region: calls in order.
using Alternative = std::vector<Call>;

/// The graph with the calls' rewrites in it, to whose values the calls are changed.
Graph splice_rewrites(const Graph& graph, std::vector<Call>& calls);

}  // namespace veritune
