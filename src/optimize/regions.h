#pragma once

#include <string>
#include <vector>

#include "graph/kernel.h"

namespace veritune {

/// A kernel, applied to values of the graph that it was cut from.
struct Call {
  Kernel kernel;
  std::vector<ValueId> arguments;
  ValueId result;
  size_t body = 0;  ///< the graph, by its position in `graphs_in`
};

/// One way to compute a region: calls in order.
using Alternative = std::vector<Call>;

/// A part of a graph whose edges have fixed layouts, so that it can be tuned on its own. All of
/// its alternatives compute the same last value. The last alternative is the plainest.
struct Region {
  std::vector<Alternative> alternatives;
};

/// Covers a graph that `insert_copies` has prepared, and then each body in it, each in an order in
/// which it can run.
std::vector<Region> cut_regions(const Graph& graph);

std::string digest_of(const Region& region);

/// Regions that differ only in the values they are applied to are of one kind.
struct DistinctRegions {
  std::vector<size_t> examples;  ///< for each kind, its first region
  std::vector<size_t> kinds;     ///< for each region
};

DistinctRegions merge_duplicates(const std::vector<Region>& regions);

}  // namespace veritune
