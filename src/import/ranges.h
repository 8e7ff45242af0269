// A model for all the shapes in some ranges.
#pragma once

#include "import/import.h"

namespace veritune {

/// Throws InputError unless it rises, and stays within the limit on a tensor's size.
void require_valid(const Extent::Bounds& range);

/// Nothing unless each range is a single extent.
std::optional<InputShapes> as_shapes(const InputRanges& ranges);

struct Sampled {
  InputShapes shapes;  ///< one that the import is right for
  Imported imported;
};

/// Imports for the shapes in the ranges that the model takes. They are found from a few guesses and
/// their neighbours, so two extents that are equal there stay equal, though a 1 might broadcast. A
/// dimension with no range is as open as the model declares it. Throws InputError if no shape is
/// found that the model takes, and UnsupportedError if it would need too many.
std::vector<Sampled> import_ranges(const Model& model, const InputRanges& ranges);

}  // namespace veritune
