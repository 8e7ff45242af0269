#pragma once

#include "loop/loop.h"

namespace veritune::loop {

/// Replaces each distinct polynomial by a symbol of its own, numbered from 0, and returns them. A
/// host then works them out once for a launch, and not each item for itself.
Extents extract_parameters(Function& function);

}  // namespace veritune::loop
