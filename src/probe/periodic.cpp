#include "probe/periodic.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace veritune::probe {

bool repeats_anything(const Periods& periods) {
  return std::ranges::any_of(periods, [](const PeriodicAxis& axis) { return axis.repeats > 0; });
}

int64_t large_size(const Periods& periods) {
  int64_t size = 1;
  for (const PeriodicAxis& axis : periods) size *= axis.extent;
  return size;
}

int64_t small_size(const Periods& periods) {
  int64_t size = 1;
  for (const PeriodicAxis& axis : periods) size *= axis.small_extent;
  return size;
}

Segment segment_at(const Periods& periods, int64_t position) {
  if (!repeats_anything(periods)) return {position, std::numeric_limits<int64_t>::max()};
  Segment segment{0, 0};
  int64_t stride = 1;
  for (size_t number = periods.size(); number-- > 0;) {
    const auto [extent, small_extent, margin, period, repeats] = periods[number];
    const int64_t at = position % extent;
    const int64_t turn = std::clamp<int64_t>((at - margin) / period, 0, repeats);
    // The innermost axis that repeats ends the segment.
    if (segment.length == 0 && repeats > 0) {
      const int64_t end = turn == repeats ? extent : std::min(extent, margin + (turn + 1) * period);
      segment.length = (end - at) * stride - segment.source;
    }
    segment.source += (at - turn * period) * stride;
    stride *= small_extent;
    position /= extent;
  }
  return segment;
}

void expand(const Periods& periods, size_t width, std::span<const std::byte> small,
            std::span<std::byte> large, int64_t first) {
  while (!large.empty()) {
    const auto [source, length] = segment_at(periods, first);
    const size_t count = std::min<size_t>(length, large.size() / width);
    std::memcpy(large.data(), small.subspan(source * width, count * width).data(), count * width);
    large = large.subspan(count * width);
    first += static_cast<int64_t>(count);
  }
}

}  // namespace veritune::probe
