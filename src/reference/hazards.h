// Where a model relies on something that ONNX leaves open, or that rounding decides. Veritune has
// one defined result there, but other runtimes may have others.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace veritune::reference {

struct Hazard {
  std::string node;
  std::string what;
  Shape element;  ///< the first that it touches, in the node's result
  int64_t count = 0;
  std::vector<std::string> outputs = {};  ///< that it reaches
  std::string tensor = {};                ///< the first of the model's own that it touches
  uint64_t mark = 0;                      ///< a bit, which hazards 64 apart share

  /// Whether plain machine code would end the process there.
  bool traps() const { return what.find("is divided by") != std::string::npos; }
};

std::string to_string(const Hazard& hazard);

/// Each is carried along with the elements that it touches. One that an operator keeps to itself,
/// such as an overflow inside a Sigmoid, is not listed.
std::vector<Hazard> find_hazards(const Graph& graph, std::span<const Tensor> inputs);

struct UndefinedTrace {
  std::vector<Hazard> hazards;
  /// For each output that any reaches: a uint64 of their marks for each element.
  NamedTensors marks;
};

/// Only the hazards that ONNX leaves open, and none that rounding decides.
UndefinedTrace trace_undefined(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace veritune::reference
