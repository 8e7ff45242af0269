// Finds the codes behind a quantised tensor.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace veritune {

/// A tensor that is (bytes - zero) * scale. The other two broadcast to the bytes.
struct Codes {
  Value bytes;
  std::optional<Value> zero;   ///< int32, and within the bytes' range
  std::optional<Value> scale;  ///< float32, constant, and too modest for anything to overflow
};

/// Of an int32 value, which has no scale, or of a float32 one. It looks through so many reshapes
/// and views.
std::optional<Codes> codes_of(Value value, int moves = 4);

/// For a product of bytes, perhaps less its zero points: its shape, with an extent of 1 for each
/// axis but its weights'. A scale of that shape lies in memory, where a probe can choose it.
std::optional<Extents> channels_of(Value sums);

/// Between these, no scale lets a product of codes overflow or underflow.
inline constexpr double least_scale = 0x1p-60;
inline constexpr double most_scale = 0x1p40;

/// Whether any node makes int32 of bytes, as each quantised model does.
bool widens_bytes(const Graph& graph);

/// Whether it is a constant, and each of its elements lies in the range.
bool lies_within(Value value, double low, double high);

}  // namespace veritune
