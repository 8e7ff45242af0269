// What is too large to be compiled and checked, found before the memory for it is taken.
#pragma once

#include "graph/kernel/kernel.h"

namespace veritune {

class CompileContext;

/// Throws UnsupportedError, naming the limit, for the model's inputs, its outputs, the constants
/// that it computes, or the result of one of the kernels that it would be cut into.
void require_within_limits(const Graph& model, CompileContext& context);

}  // namespace veritune
