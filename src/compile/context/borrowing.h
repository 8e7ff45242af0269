#pragma once

#include <optional>

#include "records/records.h"
#include "schedule/space/space.h"

namespace veritune {

/// Its structure leaves out what hardly bears on a schedule, such as a bias or a clamp.
KernelKey key_of(const Kernel& kernel);

/// The tiles and loops of the nearest other kernel's champion, with a block that suits this one. A
/// kernel is near if it has the same structure, and all extents that differ do so by one factor of
/// at most 4: the same layer at another sequence length or batch size.
std::optional<Schedule> borrow_schedule(const Kernel& kernel, const Space& space, Records& records);

}  // namespace veritune
