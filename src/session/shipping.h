// What a compiled model gets when it is saved, to run on other devices than the one that checked
// it.
#pragma once

#include "compile/context/options.h"
#include "runtime/format/artifact.h"

namespace veritune {

/// With each kernel's probes and scalar fallback, for the self-test. If the options name a
/// platform, the native code is built again for it, from the same schedules.
Artifacts shipped(const Artifacts& artifacts, const CompileOptions& options);

}  // namespace veritune
