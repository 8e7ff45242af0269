// What a model takes and gives, as its artifacts record it.
#pragma once

#include "import/onnx/declaration.h"
#include "runtime/carried_tensors.h"
#include "runtime/format/artifact.h"

namespace veritune {

struct Interface {
  Declarations inputs;
  Declarations outputs;
  Carries carries = {};
};

/// With what ports cannot say: which of them form a sequence, and which may be left out. A part of
/// a model also gets the `path` that leads to it, and the `needed_value` that it computes. An open
/// one gets its `domain`.
std::shared_ptr<const Artifact> labelled(const Artifact& artifact, const Interface& interface,
                                         const std::string& path = "",
                                         const std::string& needed_value = "",
                                         std::shared_ptr<format::DomainT> domain = nullptr);

/// A dimension is open if the variants differ in it, or one has it open.
Interface interface_of(const Artifacts& artifacts);

}  // namespace veritune
