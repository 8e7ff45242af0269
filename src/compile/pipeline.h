// From a model to an artifact, once. compile.cpp checks the result, and retries if it is wrong.
#pragma once

#include <functional>
#include <memory>

#include "compile/context/options.h"
#include "runtime/format/artifact.h"

namespace veritune {

class CompileContext;

enum class Rewrites : uint8_t { all, no_winograd, none };

/// The graph that kernels are cut from.
Graph optimize(const Graph& model, const CompileOptions& options,
               Rewrites rewrites = Rewrites::all);

/// Each of its kernels has passed its check. It carries the `answer` that the whole has to give.
std::shared_ptr<const Artifact> run_pipeline(
    const Graph& model, CompileContext& context, Rewrites rewrites,
    const std::function<std::shared_ptr<format::AnswerT>()>& answer);

}  // namespace veritune
