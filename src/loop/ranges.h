#pragma once

#include "loop/loop.h"

namespace veritune::loop {

/// A bound on the magnitude of every index that the function computes, partial sums included.
double largest_index(const Function& function);

}  // namespace veritune::loop
