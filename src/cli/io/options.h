// What the command line says about compiling.
#pragma once

#include "cli/io/arguments.h"
#include "compile/context/options.h"

namespace veritune::cli {

CompileOptions compile_options(const Arguments& arguments);

}  // namespace veritune::cli
