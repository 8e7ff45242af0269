#pragma once

#include <memory>

#include "compile/options.h"
#include "runtime/module.h"

namespace veritune {

/// Makes a stored artifact ready to run here, and reports its fallbacks.
///
/// One for an accelerator holds only source, which the driver compiles anew. So on another device
/// or driver its kernels are checked again, and on any it must first give its stored answer. Throws
/// CheckError if it fails, or if the records say that it has.
std::shared_ptr<Module> load_module(std::shared_ptr<const Artifact> artifact,
                                    const CompileOptions& options,
                                    const std::shared_ptr<Workspace>& workspace);

}  // namespace veritune
