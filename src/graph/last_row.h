#pragma once

#include "graph/builder.h"

namespace veritune {

/// The last position of `x` along an axis, which stays with extent 1. The largest of the nodes that
/// lead to `x` are added again for that position alone, so that nothing may need the whole ones.
Value last_along(Value x, size_t axis);

}  // namespace veritune
