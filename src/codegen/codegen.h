// Loop IR to machine code, through LLVM. These functions may be called from several threads. They
// take tasks of one item, which loop::serialize makes of any.
#pragma once

#include <string>

#include "loop/loop.h"
#include "support/machine.h"

namespace veritune::codegen {

/// An ELF shared library that needs no other, and exports the function of runtime/kernel_abi.h.
std::string build_library(const loop::Function& function, Isa isa);

/// The same code, as assembly.
std::string print_assembly(const loop::Function& function, Isa isa);

}  // namespace veritune::codegen
