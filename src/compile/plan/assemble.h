#pragma once

#include <memory>

#include "compile/plan/selection.h"
#include "compile/plan/weight_pool.h"

namespace veritune {

/// Plans the memory, lists the steps, and packs the weights as each kernel's schedule wants them.
std::shared_ptr<const Artifact> assemble(const Graph& graph, const Selection& selection,
                                         const Machine& machine,
                                         std::shared_ptr<format::AnswerT> answer, WeightPool& pool);

/// A model with these ports, and nothing else yet.
format::ModelT empty_model(const Graph& graph, const Machine& machine);

/// The kernel that an artifact's entry was compiled from.
Kernel kernel_of(const format::KernelT& stored);

}  // namespace veritune
