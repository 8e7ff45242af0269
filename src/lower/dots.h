// The steps of a product of bytes or nibbles.
#pragma once

#include "lower/tile.h"

namespace veritune {

/// What one step adds to one register of a tile.
struct Term {
  loop::Register accumulator;
  std::vector<Fetch> factors;
  size_t step;
  size_t vector;
};

/// For a stage whose steps take several terms at once, or whose second factor holds nibbles.
void add_dots(const StageContext& context, std::vector<Term> terms);

}  // namespace veritune
