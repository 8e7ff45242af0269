// The check of a whole model, through the real runtime. It covers what kernels' probes cannot see:
// the rewrites, the packing of real weights, and the memory plan.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "check/model/answer.h"
#include "device/agent.h"
#include "runtime/module.h"

namespace veritune {

struct ModelVerdict {
  enum class Status : uint8_t {
    passed,
    inconclusive,  ///< the outputs agree but hardly depend on the inputs, or no input was valid
    failed,
  };

  Status status = Status::passed;
  /// For the output that comes closest to its allowance: relative L2 distances.
  double error = 0;
  double allowed = 0;
  std::string detail;
};

std::string_view name_of(ModelVerdict::Status status);

ModelVerdict check_model(Agent& agent, const std::shared_ptr<const Artifact>& artifact,
                         const std::vector<Tensor>& inputs, const format::AnswerT& answer);

/// The same in this process, which spares a copy of the weights, but survives no crash or hang.
ModelVerdict check_model(const Module& module, const std::vector<Tensor>& inputs,
                         const format::AnswerT& answer);

}  // namespace veritune
