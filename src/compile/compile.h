#pragma once

#include <memory>

#include "check/model/model_check.h"
#include "compile/pipeline.h"
#include "runtime/format/relocation.h"

namespace veritune {

class MiscompileReporter;

struct Compiled {
  std::shared_ptr<const Artifact> artifact;
  ModelVerdict verdict;                                 ///< passed or inconclusive
  std::vector<std::filesystem::path> reproducers = {};  ///< a folder for each miscompile
};

/// Compiles with the best recorded schedules, else the analytic model's, and checks each kernel and
/// then the whole model. Throws CheckError rather than return code that gave a wrong result.
Compiled compile(const Graph& model, const CompileOptions& options = {});
Compiled compile(const Graph& model, CompileContext& context);
Compiled compile(const Graph& model, CompileContext& context, MiscompileReporter& reporter);

}  // namespace veritune
