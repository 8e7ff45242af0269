#pragma once

#include <cstdint>

namespace veritune {

/// Up to this length, a tile at a border unrolls a window, and leaves out what is in the padding.
inline constexpr int64_t longest_unrolled_window = 11;

}  // namespace veritune
