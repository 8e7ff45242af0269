#pragma once

#include "runtime/format/format.h"

namespace veritune {

/// Before format version 3, a launch's offsets counted elements, scratch and the arena counted
/// words of 4 bytes, and a float32 answer had a field of its own.
void convert_to_bytes(format::ModelT& model);

}  // namespace veritune
