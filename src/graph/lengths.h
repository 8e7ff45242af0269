// The open extents of a graph.
#pragma once

#include <functional>
#include <span>

#include "graph/graph.h"

namespace veritune {

using ExtentMap = std::function<Extent(const Extent&)>;

bool has_open_extents(const Node& node);

/// Calls `visit` on each extent, coefficient and offset that is open, in bodies too.
void for_each_open_extent(const Graph& graph, const std::function<void(const Extent&)>& visit);

std::set<Symbol> symbols_of(const Graph& graph);

/// With each open extent changed. Values keep their numbers.
Graph map_extents(const Graph& graph, const ExtentMap& change);

/// The static graph for a length for each symbol, by its number.
Graph specialized(const Graph& graph, std::span<const int64_t> lengths);

/// A length for each symbol, by its number: what `wanted` gives, or the nearest in its range.
Shape lengths_of(const std::set<Symbol>& symbols,
                 const std::function<int64_t(const Symbol&)>& wanted = &Symbol::typical);

}  // namespace veritune
