// What a model takes and gives, as its artifacts record it.
#pragma once

#include "import/declaration.h"
#include "runtime/artifact.h"

namespace veritune {

struct Interface {
  Declarations inputs;
  Declarations outputs;
};

/// Keeps what ports cannot say: which of them form a sequence, and which may be left out.
void record(const Interface& interface, format::ModelT& model);

/// A dimension is open if the variants differ in it.
Interface interface_of(const Artifacts& artifacts);

}  // namespace veritune
