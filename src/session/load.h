#pragma once

#include <memory>

#include "compile/context/options.h"
#include "session/executor.h"

namespace veritune {

/// Makes a stored artifact ready to run on the executor, and reports its fallbacks. Where it is
/// new, it tests itself in an agent.
///
/// One for an accelerator holds only source, which the driver compiles anew, so on any device it
/// must first give its stored answer. Throws CheckError if it fails, or if the records say that it
/// has.
std::shared_ptr<Module> load_module(const std::shared_ptr<const Artifact>& artifact,
                                    const CompileOptions& options, Executor& executor);

}  // namespace veritune
