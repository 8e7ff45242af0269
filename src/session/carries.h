// Which of a model's tensors a state carries, and how.
#pragma once

#include <map>
#include <set>

#include "import/import.h"
#include "session/interface.h"

namespace veritune {

/// The interface of the model within a state, as `StateOptions` describes it. Without the `model`,
/// as in an artifact, tensors travel as they were compiled to.
Interface with_carries(Interface plain, const Model* model,
                       std::map<std::string, std::string> pairs, const std::set<std::string>& last);

}  // namespace veritune
