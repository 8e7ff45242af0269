// What the command line says about compiling.
#pragma once

#include "cli/arguments.h"
#include "compile/options.h"

namespace veritune::cli {

CompileOptions compile_options(const Arguments& arguments);

}  // namespace veritune::cli
