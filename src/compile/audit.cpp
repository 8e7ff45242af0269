#include "compile/audit.h"

#include <algorithm>
#include <utility>

#include "compile/assemble.h"
#include "support/parallel.h"

namespace veritune {
namespace {

std::vector<KernelAudit> audit_kernels(Workbench& bench, const format::ModelT& model) {
  std::vector<KernelAudit> audits(model.kernels.size());
  parallel_for(audits.size(), [&](size_t i) {
    const format::KernelT& stored = *model.kernels[i];
    const Kernel kernel = kernel_of(stored);
    audits[i] = {stored.description, stored.schedule, bench.check(kernel, stored.code)};
    bench.release_probes(kernel);
  });
  return audits;
}

}  // namespace

bool Audit::has_finding() const {
  return model.status == ModelVerdict::Status::failed || !artifact->model().fallbacks.empty() ||
         !std::ranges::all_of(kernels, &Verdict::passed, &KernelAudit::verdict);
}

Audit audit(std::shared_ptr<const Artifact> artifact, CompileOptions options) {
  const format::ModelT& model = artifact->model();
  require_host_support(model.isa);
  options.recheck = true;
  Workbench bench(std::move(options));
  Audit result{std::move(artifact), audit_kernels(bench, model), {}};
  result.model = bench.check_model(
      *result.artifact, generated_inputs(format::to_signature(model.inputs)), *model.answer);
  return result;
}

Audit audit(const Graph& model, CompileOptions options, const std::optional<NamedTensors>& inputs) {
  const std::vector<Tensor> given =
      inputs ? arrange(input_signature(model), *inputs) : std::vector<Tensor>();
  options.recheck = true;
  Workbench bench(std::move(options));
  const Compiled compiled = compile(model, bench);
  Audit result{compiled.artifact, audit_kernels(bench, compiled.artifact->model()),
               compiled.verdict};
  if (inputs) {
    result.model = bench.check_model(*compiled.artifact, given, *reference_answer(model, given));
  }
  return result;
}

}  // namespace veritune
