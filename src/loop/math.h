// Transcendental functions as plain arithmetic, so that generated code needs no libm.
#pragma once

#include "loop/emitter.h"

namespace veritune::loop {

/// Within 2 ULP for every input, and within the smallest subnormal where the result is
/// subnormal. Exactly 1 for zero.
Register emit_exp(Emitter& emitter, Register x);

}  // namespace veritune::loop
