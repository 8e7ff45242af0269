#include "compile/audit.h"

#include <algorithm>
#include <utility>

#include "compile/assemble.h"
#include "compile/miscompiles.h"
#include "compile/relocation.h"
#include "support/parallel.h"

namespace veritune {
namespace {

std::vector<KernelAudit> audit_kernels(Workbench& bench, const format::ModelT& model) {
  std::vector<KernelAudit> audits(model.kernels.size());
  parallel_for(audits.size(), [&](size_t i) {
    const format::KernelT& stored = *model.kernels[i];
    const Kernel kernel = kernel_of(stored);
    Workbench& own = format::has_fallen_back(model, stored) ? bench.host() : bench;
    const std::optional<Schedule> schedule =
        format::is_offloaded(*stored.code) ? parse_schedule(stored.schedule) : std::nullopt;
    audits[i] = {stored.description, stored.schedule,
                 Verdict::rejected(rejection::over_limit,
                                   "its tensors, groups or local memory do not suit this device")};
    if (schedule && !Space(kernel, own.machine()).admits(*schedule)) return;
    audits[i].verdict = own.check(kernel, stored.code);
    own.release_probes(kernel);
    if (schedule && !audits[i].verdict.passed()) own.reject({kernel, *schedule, audits[i].verdict});
  });
  return audits;
}

/// Running the whole model would only wait for this kernel, or be refused for it.
bool stops_the_model(const KernelAudit& kernel) {
  return kernel.verdict.outcome == rejection::timeout ||
         kernel.verdict.outcome == rejection::over_limit;
}

}  // namespace

bool Audit::has_finding() const {
  return model.status == ModelVerdict::Status::failed || !artifact->model().fallbacks.empty() ||
         !std::ranges::all_of(kernels, &Verdict::passed, &KernelAudit::verdict);
}

Audit audit(const std::shared_ptr<const Artifact>& artifact, Workbench& bench) {
  if (format::uses_processor(artifact->model())) require_host_support(artifact->model().isa);
  const std::optional<Accelerator>& device = bench.machine().accelerator;
  Audit result{device ? labelled_for(artifact, *device) : artifact, {}, {}};
  const format::ModelT& model = result.artifact->model();
  result.kernels = audit_kernels(bench, model);
  MiscompileReporter reporter(bench);
  reporter.catch_up();
  result.reproducers = reporter.folders();
  result.model =
      std::ranges::any_of(result.kernels, stops_the_model)
          ? ModelVerdict{ModelVerdict::Status::failed, std::numeric_limits<double>::infinity(), 0,
                         "one of its kernels cannot run"}
          : bench.check_model(
                result.artifact,
                generated_inputs(format::to_signature(model.inputs), model.answer->ranges),
                *model.answer);
  return result;
}

Audit audit(const std::shared_ptr<const Artifact>& artifact, CompileOptions options) {
  const format::ModelT& model = artifact->model();
  options.recheck = true;
  Workbench bench(options_for(model, options, [] { return Agent(1).list_accelerators(); }));
  return audit(artifact, bench);
}

Audit audit(const Graph& model, CompileOptions options, const std::optional<NamedTensors>& inputs) {
  const std::vector<Tensor> given =
      inputs ? arrange(input_signature(model), *inputs) : std::vector<Tensor>();
  options.recheck = true;
  Workbench bench(std::move(options));
  const Compiled compiled = compile(model, bench);
  Audit result{compiled.artifact, audit_kernels(bench, compiled.artifact->model()),
               compiled.verdict, compiled.reproducers};
  const format::AnswerT& answer = *compiled.artifact->model().answer;
  if (inputs) {
    result.model = bench.check_model(compiled.artifact, given, *reference_answer(model, given));
    result.hazards = reference::find_hazards(model, given);
  } else if (answer.refusal.empty()) {
    result.hazards =
        reference::find_hazards(model, generated_inputs(input_signature(model), answer.ranges));
  }
  return result;
}

}  // namespace veritune
