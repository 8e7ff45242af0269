// The keys under which the records hold verdicts and probes.
#pragma once

#include <string>

#include "check/kernel/probes.h"
#include "records/records.h"
#include "runtime/format/format.h"
#include "target/machine.h"

namespace veritune {

/// A new driver is a new device: none of the old one's verdicts and times hold for it.
RecordScope scope_of(const Machine& machine);

/// Covers the code, the launch geometry and the packing.
std::string verdict_key(const Kernel& kernel, format::CodeT code);

/// From the records, or else from the kernel's full set, which is made unless it is given.
std::shared_ptr<format::ProbesT> probes_for_artifact(Records& records, const Kernel& kernel,
                                                     std::optional<Api> api,
                                                     std::shared_ptr<const ProbeSet> set = nullptr);

}  // namespace veritune
