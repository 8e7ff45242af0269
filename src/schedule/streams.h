// What a task can fetch for the next, while its own arithmetic leaves the memory idle.
#pragma once

#include "schedule/nest.h"

namespace veritune {

/// The segment of an activation or of the result that the next task adds to this one's.
struct Stream {
  ValueId value;
  Affine begin;  ///< over the block numbers, as a Span's
  int64_t length;
  Extent size;  ///< from the tensor's first element to its last
};

/// None for a tensor of which a task touches only scattered parts.
std::vector<Stream> streams_of(const Kernel& kernel, const std::vector<Stage>& stages,
                               const Tiling& tiling);

}  // namespace veritune
