// What a model is assembled from: calls, and checked code for each.
#pragma once

#include "compile/plan/generate.h"
#include "optimize/fusion/call.h"

namespace veritune {

using Fallbacks = std::vector<std::shared_ptr<format::FallbackT>>;

struct CheckedKernel {
  Schedule schedule;
  Code code;
};

struct Selection {
  std::vector<Call> calls;
  std::vector<CheckedKernel> kernels;  ///< for each call
  Fallbacks fallbacks;
};

}  // namespace veritune
