#pragma once

#include <optional>
#include <vector>

#include "records/records.h"
#include "schedule/space/space.h"

namespace veritune {

/// The tiles and loops of the nearest champion, with a block that suits this kernel. A champion
/// is near if its description differs from the kernel's in one extent, wherever that stands, and
/// by a factor of at most 4: the same layer at another sequence length or batch size.
std::optional<Schedule> borrow_schedule(const Kernel& kernel, const Space& space,
                                        const std::vector<TrialRecord>& champions);

}  // namespace veritune
