// What a compiled model gets when it is saved, to run on other devices than the one that checked
// it.
#pragma once

#include "check/probes.h"
#include "compile/options.h"
#include "records/records.h"
#include "runtime/artifact.h"

namespace veritune {

/// With each kernel's probes and plain variant, for the self-test. If the options name a platform,
/// the native code is built again for it, from the same schedules.
Artifacts shipped(const Artifacts& artifacts, const CompileOptions& options);

/// From the records, or else from the kernel's full set, which is made unless it is given.
std::shared_ptr<format::ProbesT> probes_for_artifact(Records& records, const Kernel& kernel,
                                                     std::optional<Api> api,
                                                     std::shared_ptr<const ProbeSet> set = nullptr);

}  // namespace veritune
