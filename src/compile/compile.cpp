// The check of the whole model, and the retries around pipeline.cpp.
#include "compile/compile.h"

#include "compile/limits.h"
#include "compile/miscompiles.h"
#include "compile/plan/assemble.h"
#include "support/log.h"
#include "support/os/parallel.h"

namespace veritune {
namespace {

/// These are tried in turn until the whole model passes its check.
struct Attempt {
  std::string_view name;
  Rewrites rewrites;
  bool checks_afresh = false;
  bool is_on_host = false;
};

std::vector<Attempt> attempts_for(const CompileContext& context) {
  const Attempt first{"", Rewrites::all};
  const Attempt unoptimized{"the model without graph rewrites", Rewrites::none};
  // Without its rewrites, a model rounds differently.
  if (context.options().reproducible) return {first};
  if (!context.machine().accelerator) {
    return {first, {"direct convolutions", Rewrites::no_winograd}, unoptimized};
  }
  // A driver can change without saying so, and leave its old verdicts standing.
  return {first,
          {"kernels that were checked afresh", Rewrites::all, true},
          unoptimized,
          {"the CPU for the whole model", Rewrites::none, false, true}};
}

bool uses_winograd(const Artifact& artifact) {
  return std::ranges::any_of(artifact.model().kernels,
                             [](const auto& stored) { return has_table(kernel_of(*stored)); });
}

std::shared_ptr<const Artifact> with_history(const Artifact& artifact, const Attempt& attempt,
                                             const Fallbacks& failures) {
  format::ModelT model = artifact.model();
  model.is_stand_in = attempt.is_on_host;
  model.fallbacks.insert(model.fallbacks.end(), failures.begin(), failures.end());
  return std::make_shared<const Artifact>(std::move(model), artifact.weights());
}

}  // namespace

Compiled compile(const Graph& model, CompileContext& context, MiscompileReporter& reporter) {
  context.weights().require_sources();
  require_within_limits(model, context);
  // The answer comes from the model as imported, so it goes through none of the pipeline.
  std::shared_ptr<format::AnswerT> answer;
  Background reference([&] { answer = context.answer(model); });
  const auto awaited_answer = [&] {
    reference.wait();
    return answer;
  };
  Fallbacks failures;
  bool had_winograd = false;
  for (const Attempt& attempt : attempts_for(context)) {
    if (attempt.rewrites == Rewrites::no_winograd && !had_winograd) continue;
    context.weights().require_sources();
    if (attempt.checks_afresh) context.distrust_verdicts();
    if (!failures.empty()) failures.back()->replacement = attempt.name;
    CompileContext& own = attempt.is_on_host ? context.host() : context;
    const size_t known_faults = context.rejections().size();
    std::shared_ptr<const Artifact> artifact;
    try {
      artifact = run_pipeline(model, own, attempt.rewrites, awaited_answer);
    } catch (const CheckError&) {
      reporter.catch_up();  // miscompiles are worth reporting most of all when nothing passes
      throw;
    }
    reporter.catch_up();
    // The very kernels that have just failed together get no second chance to be lucky.
    if (attempt.checks_afresh && context.rejections().size() == known_faults) continue;

    artifact = with_history(*artifact, attempt, failures);
    const ModelVerdict verdict = own.check_model(artifact);
    if (verdict.status != ModelVerdict::Status::failed) {
      report_fallbacks(*artifact, own.options().strict);
      if (verdict.status == ModelVerdict::Status::inconclusive) {
        warn("the check of the whole model is inconclusive: " + verdict.detail);
      }
      return {artifact, verdict, reporter.folders()};
    }
    failures.push_back(format::make<format::FallbackT>("the whole model", verdict.detail));
    had_winograd = uses_winograd(*artifact);
  }
  throw CheckError("the compiled model is wrong{}: {}",
                   context.options().reproducible ? "" : ", even without graph rewrites",
                   failures.back()->reason);
}

Compiled compile(const Graph& model, CompileContext& context) {
  MiscompileReporter reporter(context);
  return compile(model, context, reporter);
}

Compiled compile(const Graph& model, const CompileOptions& options) {
  CompileContext context(options);
  return compile(model, context);
}

}  // namespace veritune
