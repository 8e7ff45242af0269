// Cuts a model whose shapes depend on values into parts that each have static shapes.
#pragma once

#include <set>
#include <string>

#include "import/import.h"

namespace veritune {

struct Part {
  Graph graph;               ///< it has no outputs if the needed value needs nothing computed
  std::string needed_value;  ///< the tensor whose value decides the next part; empty for the last
};

/// What is left of an import, up to its needed value or its end, after the parts whose outputs are
/// `known`. The first part takes all of the model's inputs.
Part next_part(const Imported& imported, const std::set<std::string>& known, bool is_first);

}  // namespace veritune
