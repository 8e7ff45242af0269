// Weights that a file leaves out, and loading makes again.
#pragma once

#include "runtime/format/artifact.h"

namespace veritune {

/// Whether it is sound, saves enough, and takes at most a few times the memory of its source.
bool pays_to_derive(const format::DerivationT& how);

/// A file stores any further packings of one weight.
inline constexpr size_t most_derivations_of_a_source = 8;

/// All of a file's weights, from those that it holds. Throws InputError if it is damaged.
Blocks with_derived(const Block& stored,
                    const std::vector<std::shared_ptr<format::DerivationT>>& derivations);

}  // namespace veritune
