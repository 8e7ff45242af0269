// Decides, once, where every tensor lives, so that a run allocates nothing between kernels.
#pragma once

#include <limits>
#include <map>
#include <vector>

#include "compile/plan/formulas.h"
#include "optimize/regions.h"
#include "runtime/format/format.h"

namespace veritune {

struct MemoryPlan {
  /// For every argument and result of a call, except constants. All here counts bytes, in numbers
  /// that the formulas may stand behind.
  std::map<ValueId, format::Slot> slots;
  int64_t arena = 0;
};

/// Adds a call with no kernel for each node that the runtime carries out, before whatever reads its
/// results.
std::vector<Call> with_control(const Graph& graph, const std::vector<Call>& calls);

/// Inputs are read and outputs written in place, a Reshape shares its operand's memory, and the
/// operands of a Concat are slices of it. The rest share one arena according to their lifetimes.
///
/// No tensor that fits in a `bank` of that many bytes lies across two, so that a device whose
/// allocations are limited can hold the arena in parts.
///
/// Open tensors lie in the order that suits their typical sizes, and as low as their own allow.
MemoryPlan plan_memory(const Graph& graph, const std::vector<Call>& calls, FormulaWriter& formulas,
                       int64_t bank = std::numeric_limits<int64_t>::max());

/// Replays the calls, and throws InternalError if one would write outside the arena, or read
/// memory that was never written or has been overwritten.
void validate_memory_plan(const Graph& graph, const std::vector<Call>& calls,
                          const MemoryPlan& plan);

}  // namespace veritune
