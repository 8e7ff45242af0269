#pragma once

#include "tensor/tensor.h"

namespace veritune {

/// Winograd's F(m, r): `m` outputs of a filter with `r` taps, from m + r - 1 multiplications.
///
///   y = output * ((filter * g) . (input * d))
///
/// The matrices are float64. `input` and `output` hold small integers, so only `filter` rounds.
struct MinimalFilter {
  Tensor input;   ///< [m + r - 1, m + r - 1]
  Tensor filter;  ///< [m + r - 1, r]
  Tensor output;  ///< [m, m + r - 1]
};

/// By evaluation at 0, 1, -1, 2, -2 and infinity, or the first few of those and the last. More
/// points would cost float32 too much accuracy.
MinimalFilter minimal_filter(int64_t outputs, int64_t taps);

}  // namespace veritune
