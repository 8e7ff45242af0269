// The few probes that an artifact carries for each kernel, with summaries for answers.
#pragma once

#include "check/kernel/probes.h"

namespace veritune {

/// At least one and at most a dozen, of as many kinds as there are.
std::shared_ptr<format::ProbesT> probes_to_store(const ProbeSet& set);

/// Those of a kernel that has some, for the agent.
std::shared_ptr<const ProbeSet> stored_probes_of(const format::KernelT& kernel,
                                                 const format::ProbesT& stored);

}  // namespace veritune
