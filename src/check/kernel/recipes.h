// Chooses probes' inputs. It aims for sums that do not round and clamps that hide nothing, but
// nothing relies on its success: bounds.h works out what each probe really guarantees.
#pragma once

#include <vector>

#include "check/kernel/plans.h"
#include "graph/kernel/kernel.h"

namespace veritune {

/// One recipe for each argument. The parts of a covering probe need the same seed.
std::vector<probe::Recipe> plan_recipes(const Kernel& kernel, const ProbePlan& plan, uint64_t seed);

}  // namespace veritune
