#include "compile/audit.h"

#include <algorithm>
#include <utility>

#include "compile/assemble.h"
#include "compile/miscompiles.h"
#include "runtime/opencl/devices.h"
#include "support/parallel.h"
#include "support/text.h"

namespace veritune {
namespace {

std::vector<KernelAudit> audit_kernels(Workbench& bench, const format::ModelT& model) {
  std::vector<KernelAudit> audits(model.kernels.size());
  parallel_for(audits.size(), [&](size_t i) {
    const format::KernelT& stored = *model.kernels[i];
    const Kernel kernel = kernel_of(stored);
    const bool has_fallen_back = bench.machine().accelerator && !format::is_offloaded(*stored.code);
    Workbench& own = has_fallen_back ? bench.host() : bench;
    audits[i] = {stored.description, stored.schedule, own.check(kernel, stored.code)};
    own.release_probes(kernel);
    const std::optional<Schedule> schedule = parse_schedule(stored.schedule);
    if (!audits[i].verdict.passed() && schedule && format::is_offloaded(*stored.code) &&
        Space(kernel, own.machine()).admits(*schedule)) {
      own.reject({kernel, *schedule, audits[i].verdict});
    }
  });
  return audits;
}

/// The artifact's own device, if no other is asked for and it is among `devices`.
CompileOptions options_for(const format::ModelT& model, CompileOptions options,
                           const std::vector<Accelerator>& devices) {
  options.target = format::target_of(model);
  if (options.device == default_device &&
      std::ranges::count(devices, model.accelerator, &Accelerator::name) > 0) {
    options.device = model.accelerator;
  }
  return options;
}

bool was_checked_on(const format::ModelT& model, const Accelerator& device) {
  return model.accelerator == device.name && model.driver == device.driver;
}

std::shared_ptr<const Artifact> relabelled(const Artifact& artifact, const Accelerator& device) {
  format::ModelT model = artifact.model();
  model.accelerator = device.name;
  model.driver = device.driver;
  return std::make_shared<const Artifact>(
      model, artifact.weights().size(),
      [&](std::span<float> weights) { std::ranges::copy(artifact.weights(), weights.begin()); });
}

Audit audit_on(Workbench& bench, std::shared_ptr<const Artifact> artifact) {
  if (format::uses_processor(artifact->model())) require_host_support(artifact->model().isa);
  if (const auto& device = bench.machine().accelerator;
      device && !was_checked_on(artifact->model(), *device)) {
    artifact = relabelled(*artifact, *device);
  }
  const format::ModelT& model = artifact->model();
  Audit result{std::move(artifact), audit_kernels(bench, model), {}};
  MiscompileReporter reporter(bench);
  reporter.catch_up();
  result.reproducers = reporter.folders();
  const auto never_ends = [](const KernelAudit& kernel) {
    return kernel.verdict.outcome == rejection::timeout;
  };
  result.model =
      std::ranges::any_of(result.kernels, never_ends)
          ? ModelVerdict{ModelVerdict::Status::failed, std::numeric_limits<double>::infinity(), 0,
                         "a kernel does not end"}
          : bench.check_model(*result.artifact,
                              generated_inputs(format::to_signature(model.inputs)), *model.answer);
  return result;
}

}  // namespace

bool Audit::has_finding() const {
  return model.status == ModelVerdict::Status::failed || !artifact->model().fallbacks.empty() ||
         !std::ranges::all_of(kernels, &Verdict::passed, &KernelAudit::verdict);
}

Audit audit(std::shared_ptr<const Artifact> artifact, CompileOptions options) {
  const format::ModelT& model = artifact->model();
  options.recheck = true;
  Workbench bench(options_for(
      model, options,
      model.accelerator.empty() ? std::vector<Accelerator>() : Agent(1).list_accelerators()));
  return audit_on(bench, std::move(artifact));
}

std::shared_ptr<const Artifact> admit(std::shared_ptr<const Artifact> artifact,
                                      const CompileOptions& options) {
  const format::ModelT& model = artifact->model();
  const auto devices =
      model.accelerator.empty() ? std::vector<Accelerator>() : opencl::describe_devices();
  const CompileOptions own = options_for(model, options, devices);
  require_valid(own);
  if (model.accelerator.empty() || was_checked_on(model, pick_accelerator(devices, own.device))) {
    return artifact;
  }

  Workbench bench(own);
  const Audit result = audit_on(bench, artifact);
  const auto refuse = [&](const std::string& what, const std::string& why) {
    const format::ModelT& now = result.artifact->model();
    throw CheckError(
        "the artifact was checked on another device or driver, and on {} with driver {}, {} fails: "
        "{}; compile the model again for this one",
        quote(now.accelerator), quote(now.driver), what, why);
  };
  for (const auto& [description, schedule, verdict] : result.kernels) {
    if (!verdict.passed()) refuse(description, verdict.outcome + ", " + verdict.detail);
  }
  if (result.model.status == ModelVerdict::Status::failed) {
    refuse("the whole model", result.model.detail);
  }
  return result.artifact;
}

Audit audit(const Graph& model, CompileOptions options, const std::optional<NamedTensors>& inputs) {
  const std::vector<Tensor> given =
      inputs ? arrange(input_signature(model), *inputs) : std::vector<Tensor>();
  options.recheck = true;
  Workbench bench(std::move(options));
  const Compiled compiled = compile(model, bench);
  Audit result{compiled.artifact, audit_kernels(bench, compiled.artifact->model()),
               compiled.verdict, compiled.reproducers};
  if (inputs) {
    result.model = bench.check_model(*compiled.artifact, given, *reference_answer(model, given));
  }
  return result;
}

}  // namespace veritune
