// The text form of a graph; docs/formats.md has its grammar.
#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace veritune {

inline constexpr std::string_view graph_text_magic = "veritune graph";
inline constexpr int graph_text_version = 1;

enum class Weights : uint8_t {
  included,  ///< the text parses back to the same graph, bit for bit
  elided,    ///< large constants are shown as "...", for people to read
};

std::string print_graph(const Graph& graph, Weights weights = Weights::included);

/// Errors name their line.
Graph parse_graph(std::string_view text);

/// Whether the content of a file is meant as the text form.
bool is_graph_text(std::string_view content);

/// A name for everything in the graph, weights included.
std::string digest_of(const Graph& graph);

}  // namespace veritune
