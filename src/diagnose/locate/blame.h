// Finds the part of Veritune that has given a wrong result. The checks of a compile make that rare:
// it takes a fault that only some inputs show.
#pragma once

#include "compile/context/options.h"
#include "graph/graph.h"
#include "runtime/module.h"

namespace veritune::diagnose {

class Case;

struct Blame {
  std::string culprit;  ///< such as `the pass "merge_scales"`
  std::string evidence;
};

/// The first pass after which the reference itself gives a wrong result.
std::optional<Blame> blame_pass(Case& subject, const Graph& model, CompileOptions options);

/// The first kernel that is wrong on the very operands that it gets in a run.
std::optional<Blame> blame_kernel(const Module& module, std::span<const Tensor> inputs);

/// One of those, or else what lies between the kernels.
Blame blame_compiler(Case& subject, const Graph& model, const CompileOptions& options);

}  // namespace veritune::diagnose
