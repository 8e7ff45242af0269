// What whoever loads an artifact has to hear: that it runs elsewhere, or otherwise, than meant.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/format/artifact.h"
#include "target/accelerator.h"

namespace veritune {

/// The one that `name` picks, or by default the artifact's `own`. If that is not there, the default
/// takes its place with a warning, or with `strict` DeviceError is thrown.
Accelerator accelerator_for(const Accelerator& own, const std::vector<Accelerator>& devices,
                            std::string_view name, bool strict);

/// Warns of each fallback that an artifact holds, or with `strict` throws CheckError.
void report_fallbacks(const Artifact& artifact, bool strict);

}  // namespace veritune
