#pragma once

#include "compile/compile.h"
#include "compile/context/context.h"

namespace veritune {

/// As `compile`, but keeps what it has checked in a folder beside the record store, without the
/// weights. Those are packed again from the model, by their digests.
Compiled compile_cached(const Graph& model, CompileContext& context);

}  // namespace veritune
