#include "session/audit.h"

#include <algorithm>
#include <utility>

#include "check/kernel/stored_probes.h"
#include "compile/context/devices.h"
#include "compile/miscompiles.h"
#include "compile/plan/assemble.h"
#include "graph/lengths.h"
#include "runtime/self_test/self_test.h"
#include "support/os/parallel.h"

namespace veritune {
namespace {

std::vector<KernelAudit> audit_kernels(CompileContext& context, const format::ModelT& model) {
  std::vector<KernelAudit> audits(model.kernels.size());
  parallel_for(audits.size(), [&](size_t i) {
    const format::KernelT& stored = *model.kernels[i];
    CompileContext& own = format::has_fallen_back(model, stored) ? context.host() : context;
    audits[i] = {stored.description, stored.schedule, audit_kernel(stored, own, Probing::full)};
  });
  return audits;
}

/// Running the whole model would only wait for this kernel, or be refused for it.
bool stops_the_model(const KernelAudit& kernel) {
  return kernel.verdict.outcome == rejection::timeout ||
         kernel.verdict.outcome == rejection::over_limit;
}

}  // namespace

KernelVerdict audit_kernel(const format::KernelT& stored, CompileContext& context,
                           Probing probing) {
  const Kernel kernel = kernel_of(stored);
  const std::optional<Schedule> offloaded =
      format::is_offloaded(*stored.code) ? parse_schedule(stored.schedule) : std::nullopt;
  if (offloaded && !kernel.is_open() && !Space(kernel, context.machine()).admits(*offloaded)) {
    return KernelVerdict::rejected(
        rejection::over_limit,
        "its types, tensors, groups or local memory do not suit this device");
  }
  const auto probe_fully = [&] {
    KernelVerdict verdict = context.check(kernel, stored.code);
    context.release_probes(kernel);
    if (offloaded && !verdict.passed()) context.reject({kernel, *offloaded, verdict});
    return verdict;
  };
  if (probing == Probing::full || !stored.probes) return probe_fully();
  KernelVerdict verdict;
  for (const auto& summaries : format::stored_probes(stored)) {
    const std::shared_ptr<const ProbeSet> probes = stored_probes_of(stored, *summaries);
    verdict = context.examine({probes, stored.code});
    context.release_probes(*probes);
    if (!verdict.passed()) break;
  }
  if (offloaded && verdict.is_miscompile()) probe_fully();  // for a reproducer
  return verdict;
}

CompileOptions options_for(const format::ModelT& model, CompileOptions options,
                           const std::function<std::vector<Accelerator>(Api)>& list_devices) {
  if (model.is_stand_in) options = options.for_processor();
  options.target = format::target_of(model);
  options.reproducible = false;
  options.platform.reset();
  require_valid(options);
  const std::optional<Accelerator> own = format::accelerator_of(model);
  if (!own) return options;
  const Address address = options.address();
  options.device = to_string(address.with(
      accelerator_for(*own, list_devices(own->api), address.accelerator, options.strict).name));
  return options;
}

bool Audit::has_finding() const {
  return model.status == ModelVerdict::Status::failed || !artifact->model().fallbacks.empty() ||
         !std::ranges::all_of(kernels, &KernelVerdict::passed, &KernelAudit::verdict);
}

Audit audit(const std::shared_ptr<const Artifact>& artifact, const CompileOptions& options) {
  CompileOptions own = options_for(artifact->model(), options,
                                   [&](Api api) { return list_accelerators(api, options); });
  own.recheck = true;
  CompileContext context(std::move(own));
  format::require_support(artifact->model(), context.device().platform());
  Audit result{labelled_for(artifact, context.device()), {}, {}};
  const format::ModelT& model = result.artifact->model();
  result.kernels = audit_kernels(context, model);
  MiscompileReporter reporter(context);
  reporter.catch_up();
  result.reproducers = reporter.folders();
  result.model =
      std::ranges::any_of(result.kernels, stops_the_model)
          ? ModelVerdict{ModelVerdict::Status::failed, std::numeric_limits<double>::infinity(), 0,
                         "one of its kernels cannot run"}
          : context.check_model(result.artifact);
  return result;
}

Audit audit(const Graph& model, CompileOptions options, const std::optional<NamedTensors>& inputs) {
  const std::vector<Tensor> given =
      inputs ? arrange(input_signature(model), *inputs) : std::vector<Tensor>();
  options.recheck = true;
  CompileContext context(std::move(options));
  const Compiled compiled = compile(model, context);
  Audit result{compiled.artifact, audit_kernels(context, compiled.artifact->model()),
               compiled.verdict, compiled.reproducers};
  const format::AnswerT& answer = *compiled.artifact->model().answer;
  if (inputs) {
    result.model = context.check_model(compiled.artifact, given, *reference_answer(model, given));
    result.hazards = reference::find_hazards(model, given);
  } else if (answer.refusal.empty()) {
    const Graph example = specialized(model, example_lengths(model));
    result.hazards =
        reference::find_hazards(example, generated_inputs(input_signature(example), answer.ranges));
  }
  return result;
}

}  // namespace veritune
