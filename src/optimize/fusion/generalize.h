#pragma once

#include "optimize/fusion/call.h"

namespace veritune {

/// Gives an open kernel as few open axes as it can have, and symbols of its own, numbered from 0.
/// A batch of short sequences then fills a product's tiles as one long sequence does, and there are
/// fewer tails to compile and to check.
void generalize(Call& call);

}  // namespace veritune
