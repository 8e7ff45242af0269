#pragma once

#include <memory>

#include "lower/lower.h"
#include "runtime/format/format.h"
#include "target/machine.h"

namespace veritune {

using Code = std::shared_ptr<format::CodeT>;

/// Without a packing, a tensor of that type lies as it is.
std::shared_ptr<format::PackingT> to_format(const std::optional<Packing>& packing,
                                            const ValueType& type);

/// Source for the machine's accelerator if it has one, or else native code. It is not yet checked.
/// Open code keeps only what the lengths that it lists can reach.
Code generate(const Kernel& kernel, const Lowered& lowered, const Machine& machine);

/// A stored kernel's code once more, under its schedule, for the weights as they are packed.
Code regenerate(const Kernel& kernel, const format::KernelT& stored, const Machine& machine);

}  // namespace veritune
