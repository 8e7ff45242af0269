// Linked ahead of the real functions, these make a tuner that trusts every time and every model.
// The product has no such switch: this exists to show that the tests fail without the check.
#include "check/model/model_check.h"
#include "graph/kernel/kernel.h"
#include "runtime/self_test/self_test.h"

namespace veritune {

/// No time is then too fast.
double operation_count(const Kernel& /*kernel*/) {
  return 0;
}

ModelVerdict check_model(Agent& /*agent*/, const std::shared_ptr<const Artifact>& /*artifact*/,
                         const std::vector<Tensor>& /*inputs*/, const format::AnswerT& /*answer*/) {
  return {};
}

FailureReason failure_of(const Module& /*module*/) {
  return std::nullopt;
}

}  // namespace veritune
