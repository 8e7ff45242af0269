#pragma once

#include <map>
#include <string>

#include "runtime/format/artifact.h"

namespace veritune {

/// The kernel with its stored plain variant for its code.
format::KernelT plain_variant_of(format::KernelT kernel);

/// Why each kernel has to go, by its number.
using Swaps = std::map<uint32_t, std::string>;

/// With the plain variants of those kernels, their weights packed anew, and a fallback for each.
Artifact with_plain_variants(const Artifact& artifact, const Swaps& swaps);

}  // namespace veritune
