#pragma once

#include <memory>

#include "runtime/format/artifact.h"
#include "target/machine.h"

namespace veritune {

/// An artifact from before the present `contract_version`, with its long sums compiled again for
/// the machine's accelerator or for its own instruction set. It then counts as checked nowhere, so
/// it gets a self-test. What only the model could mend is a warning, or if `strict` a CheckError.
std::shared_ptr<const Artifact> upgraded(const std::shared_ptr<const Artifact>& artifact,
                                         const Machine& machine, bool strict);

}  // namespace veritune
