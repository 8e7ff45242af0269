#include "session/upgrade.h"

#include <algorithm>

#include "compile/plan/assemble.h"
#include "compile/plan/generate.h"
#include "graph/summation.h"
#include "support/log.h"
#include "support/text.h"
#include "support/version.h"

namespace veritune {
namespace {

/// Winograd's convolution with no guard, or a long Scatter in float32.
bool needs_the_model(const Kernel& kernel) {
  return has_table(kernel) || std::ranges::any_of(kernel.graph.nodes(), [&](const Node& node) {
           return node.is<Scatter>() &&
                  is_long_scatter(node, kernel.graph[node.operands[2]].shape());
         });
}

}  // namespace

std::shared_ptr<const Artifact> upgraded(const std::shared_ptr<const Artifact>& artifact,
                                         const Machine& machine, bool strict) {
  if (artifact->model().contract >= contract_version) return artifact;
  format::require_support(artifact->model(), machine.platform());
  format::ModelT model = artifact->model();
  std::string outdated;
  bool has_changed = false;
  for (std::shared_ptr<format::KernelT>& stored : model.kernels) {
    const Kernel kernel = kernel_of(*stored);
    if (needs_the_model(kernel)) outdated = stored->description;
    if (std::ranges::none_of(kernel.graph.nodes(), is_long_sum)) continue;
    Machine target = machine;
    if (!format::is_offloaded(*stored->code)) {
      target.accelerator.reset();
      target.isa = format::platform_of(model).isa;
    }
    stored = std::make_shared<format::KernelT>(*stored);
    stored->code = regenerate(kernel, *stored, target);
    stored->probes = nullptr;
    stored->scalar = nullptr;
    has_changed = true;
  }
  if (!outdated.empty()) {
    const std::string message = fmt::format(
        "the artifact's kernel {} is from an earlier release, and can be wrong on sparse, extreme "
        "or very long inputs; compile the model again",
        quote(outdated));
    if (strict) throw CheckError("{}", message);
    warn(message);
  }
  if (!has_changed) return artifact;
  (machine.accelerator ? model.driver : model.device).clear();
  return std::make_shared<const Artifact>(std::move(model), artifact->weights());
}

}  // namespace veritune
