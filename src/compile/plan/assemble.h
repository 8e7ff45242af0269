#pragma once

#include <memory>

#include "compile/plan/selection.h"
#include "compile/plan/weight_pool.h"

namespace veritune {

/// Plans the memory, lists the steps, and packs the weights as each kernel's schedule wants them.
/// The answer is for those `lengths`.
std::shared_ptr<const Artifact> assemble(const Graph& graph, const Shape& lengths,
                                         const Selection& selection, const Machine& machine,
                                         std::shared_ptr<format::AnswerT> answer, WeightPool& pool);

/// The lengths at which an open model gives its stored answer: small, but with no extent of 1.
Shape example_lengths(const Graph& model);

/// A model with these ports, and nothing else yet.
format::ModelT empty_model(const Graph& graph, const Shape& lengths, const Machine& machine);

/// The kernel that an artifact's entry was compiled from.
Kernel kernel_of(const format::KernelT& stored);

}  // namespace veritune
