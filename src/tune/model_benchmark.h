// Times two compiles of a model against each other, since a kernel that wins alone can lose there.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "session/executor.h"

namespace veritune {

/// The seconds of one call of each kernel, by its digest.
using KernelTimes = std::map<std::string, double>;

struct ModelBenchmark {
  KernelTimes before;
  KernelTimes after;
  double ratio;  ///< of the second's time to the first's: the median over runs side by side
};

/// Runs the two in turns for about `seconds`, on the executor. Nothing if they are not all on the
/// CPU, if a few runs take far longer, or if the generated inputs are refused or may keep a loop
/// from ending.
std::optional<ModelBenchmark> benchmark_models(const std::shared_ptr<const Artifact>& before,
                                               const std::shared_ptr<const Artifact>& after,
                                               Executor& executor, double seconds);

}  // namespace veritune
