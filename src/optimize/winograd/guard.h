// The test that decides, in each run, between Winograd's convolution and the direct one.
//
// Winograd's error in an output is in proportion to b |tile|: the filter's weight scale times the
// L2 norm of the inputs of the whole tile. A direct convolution's is in proportion to the mass of
// the output's own window, the sum of |weight| |input|. The guard bounds the first by the second.
//
// Scale each channel so that its weights are as large as the others', and let d be the L2 norm of
// what a filter's weights lack of some level t b. By Cauchy and Schwarz, a window's mass is at
// least t b L1 - d L2, with the norms of its inputs. The weights decide on a `spread` for which t b
// spread and d are both b / 256 at worst. A window's credit is then min(L1 / spread - L2, L2), and
// its mass at least b credit / 256. The guard asks that no tile's norm exceed 16 times its least
// credit.
#pragma once

#include <array>
#include <optional>

#include "graph/builder.h"

namespace veritune {

struct WeightProfile {
  Tensor channel_scales;  ///< [1, 1, 1, channels], at most 1
  /// A window whose L1 norm is this many times its L2 norm cannot lie on small weights alone.
  double spread;
};

/// Of finite float32 weights, as [taps, taps, channels, filters]. Nothing if hardly any input would
/// pass the guard: if a filter has many zeros. Nor if one has a masked tap.
std::optional<WeightProfile> profile_of(const Tensor& weights);

/// For the rows and for the columns. Output i reads `taps` inputs from i + `offsets` on.
struct TileGeometry {
  std::array<Extent, 2> outputs;
  std::array<int64_t, 2> taps;
  std::array<int64_t, 2> offsets;
  std::array<int64_t, 2> places;  ///< the outputs of a tile
};

struct WinogradGuard {
  Value passes;  ///< these two are bool scalars
  Value fails;
  std::vector<ValueId> kernel_ends;  ///< each kernel takes the nodes after the one before
};

/// `x` is [batch, height, width, channels]. It also fails on a NaN, on inputs so large that a
/// transform could overflow, and on windows of zeros.
WinogradGuard add_guard(Value x, const WeightProfile& weights, const TileGeometry& geometry);

}  // namespace veritune
