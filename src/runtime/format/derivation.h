// Weights that a file leaves out, and loading makes again.
#pragma once

#include "runtime/format/artifact.h"

namespace veritune {

/// Whether it is sound, saves enough, and takes at most a few times the memory of its source.
bool pays_to_derive(const format::DerivationT& how);

/// From all the weights that a file holds. Throws InputError if it is damaged.
Block derived(const std::shared_ptr<format::DerivationT>& how, const Block& stored);

}  // namespace veritune
