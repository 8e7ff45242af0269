// An artifact on another machine, device or driver than the one that checked it.
#pragma once

#include <functional>
#include <memory>

#include "compile/options.h"
#include "runtime/artifact.h"

namespace veritune {

/// With the artifact's target, and its device unless the options name one. If that device is not
/// here, the default takes its place with a warning, or in strict mode DeviceError is thrown.
CompileOptions options_for(const format::ModelT& model, CompileOptions options,
                           const std::function<std::vector<Accelerator>()>& list_devices);

/// The same artifact if it names that device and driver already, or else a copy that does.
std::shared_ptr<const Artifact> labelled_for(const std::shared_ptr<const Artifact>& artifact,
                                             const Accelerator& device);

bool was_checked_on(const format::ModelT& model, const Accelerator& device);

}  // namespace veritune
