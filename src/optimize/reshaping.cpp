#include "optimize/reshaping.h"

namespace veritune {

std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int64_t from_size = 1;
  int64_t to_size = 1;
  size_t next_to = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) continue;
    if (from_size == to_size) groups.emplace_back();
    groups.back().from.push_back(axis);
    from_size *= from[axis];
    for (; to_size < from_size; ++next_to) {
      if (to[next_to] != 1) groups.back().to.push_back(next_to);
      to_size *= to[next_to];
    }
  }
  return groups;
}

}  // namespace veritune
