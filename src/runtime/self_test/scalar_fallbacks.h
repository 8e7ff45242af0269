#pragma once

#include <map>
#include <string>

#include "runtime/format/artifact.h"

namespace veritune {

/// The kernel with its stored scalar fallback for its code.
format::KernelT scalar_fallback_of(format::KernelT kernel);

/// Why each kernel has to go, by its number.
using Swaps = std::map<uint32_t, std::string>;

/// With the scalar fallbacks of those kernels, their weights packed anew, and a fallback for each.
Artifact with_scalar_fallbacks(const Artifact& artifact, const Swaps& swaps);

}  // namespace veritune
