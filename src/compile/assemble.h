#pragma once

#include <memory>

#include "compile/memory_plan.h"
#include "compile/select.h"
#include "runtime/artifact.h"

namespace veritune {

/// Packs the weights as each kernel's schedule wants them, and writes everything into an artifact.
std::shared_ptr<const Artifact> assemble(const Graph& graph, const Selection& selection,
                                         const MemoryPlan& plan, const Machine& machine,
                                         std::shared_ptr<format::AnswerT> answer);

/// The kernel that an artifact's entry was compiled from.
Kernel kernel_of(const format::KernelT& stored);

}  // namespace veritune
