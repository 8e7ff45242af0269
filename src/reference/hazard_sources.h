// The elements at which a hazard arises in one node.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "reference/reference.h"

namespace veritune::reference {

struct HazardSource {
  std::string_view what;
  Tensor flags;              ///< bools, in the result's shape
  bool is_undefined = true;  ///< else rounding decides it
  bool ends_when_finite = false;
};

/// Whether `sources_in` wants the node's result from the wide reference.
bool rounding_may_decide(const Graph& graph, const Node& node);

/// Of a typed evaluation. Some may flag no element.
std::vector<HazardSource> sources_in(const Evaluated& it, const std::optional<Tensor>& wide);

}  // namespace veritune::reference
