// Picks each region's alternative and each kernel's schedule, and lets only checked code through.
#pragma once

#include <optional>
#include <vector>

#include "compile/context/context.h"
#include "compile/plan/selection.h"
#include "optimize/regions.h"

namespace veritune {

/// The first schedule to pass the check, out of the recorded champions, the analytic model's
/// choice and the simpler ones. Those that fail are added to `fallbacks`.
std::optional<CheckedKernel> first_passing(CompileContext& context, const Kernel& kernel,
                                           Fallbacks& fallbacks);

/// With the alternatives that the device and the options allow.
std::vector<Region> regions_for(const Graph& optimized, const CompileContext& context);

/// The analytic model's cycles for each alternative.
std::vector<double> estimate_alternatives(CompileContext& context, const Region& region);

/// The alternative that was measured to be fastest, or else is estimated to be.
size_t preferred_alternative(CompileContext& context, const Region& region);

/// A kernel that an accelerator cannot compute goes to the CPU. Throws CheckError for a region
/// that nothing computes correctly.
Selection select_kernels(CompileContext& context, const std::vector<Region>& regions);

}  // namespace veritune
