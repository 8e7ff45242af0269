#include "schedule/streams.h"

#include <algorithm>

namespace veritune {

std::vector<Stream> streams_of(const Kernel& kernel, const std::vector<Stage>& stages,
                               const Tiling& tiling) {
  // Consecutive tasks differ along the last axis that is cut.
  size_t moving = tiling.block_counts.size();
  while (moving > 0 && tiling.block_counts[moving - 1].is(1)) --moving;
  if (moving-- == 0) return {};

  std::vector<Stream> streams;
  const auto add = [&](ValueId value, const Access& access, const Extents& shape,
                       const Nest& nest) {
    const Extents strides = dense_strides(shape);
    Affine end = 1;
    Extent touched = 1;
    Extent size = 1;
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      const Span reach = reach_of(access[dimension], nest.spans);
      const bool is_whole =
          reach.begin.is_constant() && surely_at_most(shape[dimension], reach.extent);
      end +=
          (is_whole ? shape[dimension] - 1 : reach.begin + reach.extent - 1) * strides[dimension];
      size += (kernel.graph[value].shape()[dimension] - 1) * strides[dimension];
      touched *= surely_at_most(shape[dimension], reach.extent) ? shape[dimension] : reach.extent;
    }
    const Extent step = end.coefficient(moving);
    if (!step.is_open() && !touched.is_open() && step > 0 && step <= 2 * touched &&
        touched <= 8 * step && std::ranges::count(streams, value, &Stream::value) == 0) {
      streams.push_back({value, end, step, size});
    }
  };
  for (size_t position = 0; position < stages.size(); ++position) {
    for (const auto* reads : {&stages[position].terms, &stages[position].others}) {
      for (const Read& read : *reads) {
        if (!kernel.graph[read.value].is<Input>() || kernel.is_weight(read.value)) continue;
        add(read.value, read.access, read.shape, tiling.nests[position]);
      }
    }
  }
  add(kernel.result(), identity_access(stages.back().rank), kernel.enclosing, tiling.nests.back());
  return streams;
}

}  // namespace veritune
