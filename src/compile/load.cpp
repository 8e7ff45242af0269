#include "compile/load.h"

#include "compile/assemble.h"
#include "compile/audit.h"
#include "compile/record_keys.h"
#include "compile/relocation.h"
#include "runtime/opencl/devices.h"
#include "support/text.h"

namespace veritune {
namespace {

[[noreturn]] void refuse(const Accelerator& device, const std::string& what,
                         const std::string& why) {
  throw CheckError(
      "the artifact is wrong on {} with the driver {}: {} fails ({}); compile the model again here",
      quote(device.name), quote(device.driver), what, why);
}

void require_no_stored_failure(const format::ModelT& model, const Accelerator& device,
                               const CompileOptions& options) {
  Records records(options.db, scope_of({.accelerator = device}));
  for (const auto& kernel : model.kernels) {
    const std::optional<VerdictRecord> stored =
        records.verdict(verdict_key(kernel_of(*kernel), *kernel->code));
    if (stored && stored->outcome != Verdict::passing) {
      refuse(device, kernel->description,
             fmt::format("{}, by a stored verdict that `veritune check` repeats", stored->outcome));
    }
  }
}

std::shared_ptr<const Artifact> checked_again(const std::shared_ptr<const Artifact>& artifact,
                                              const Accelerator& device,
                                              const CompileOptions& options) {
  Workbench bench(options);
  const Audit result = audit(artifact, bench);
  for (const auto& [description, schedule, verdict] : result.kernels) {
    if (!verdict.passed()) refuse(device, description, verdict.outcome + ": " + verdict.detail);
  }
  if (result.model.status == ModelVerdict::Status::failed) {
    refuse(device, "the whole model", result.model.detail);
  }
  return result.artifact;
}

}  // namespace

std::shared_ptr<Module> load_module(std::shared_ptr<const Artifact> artifact,
                                    const CompileOptions& options,
                                    const std::shared_ptr<Workspace>& workspace) {
  report_fallbacks(*artifact, options.strict);
  if (artifact->model().outputs.empty()) return std::make_shared<Module>(artifact, workspace);
  const CompileOptions own = options_for(artifact->model(), options, opencl::describe_devices);
  if (artifact->model().accelerator.empty()) return std::make_shared<Module>(artifact, workspace);

  const Accelerator device = pick_accelerator(opencl::describe_devices(), own.device);
  if (was_checked_on(artifact->model(), device)) {
    require_no_stored_failure(artifact->model(), device, own);
  } else {
    artifact = checked_again(artifact, device, own);
  }
  auto module = std::make_shared<Module>(artifact, workspace);
  const ModelVerdict verdict = check_module(*module);
  if (verdict.status == ModelVerdict::Status::failed) {
    refuse(device, "the whole model", verdict.detail);
  }
  return module;
}

}  // namespace veritune
