// The pipeline.
#include "compile/compile.h"

#include <array>

#include "compile/limits.h"
#include "compile/miscompiles.h"
#include "compile/plan/assemble.h"
#include "compile/select.h"
#include "optimize/passes/passes.h"
#include "support/log.h"
#include "support/os/parallel.h"

namespace veritune {
namespace {

/// What is tried, in turn, until the whole model passes its check.
enum class Attempt : uint8_t {
  as_recorded,
  checked_afresh,
  without_winograd,
  without_rewrites,
  on_host
};

std::vector<Attempt> attempts_for(const CompileContext& context) {
  // Without its rewrites, a model rounds differently.
  if (context.options().reproducible) return {Attempt::as_recorded};
  if (!context.machine().accelerator) {
    return {Attempt::as_recorded, Attempt::without_winograd, Attempt::without_rewrites};
  }
  // A driver can change without saying so, and leave its old verdicts standing.
  return {Attempt::as_recorded, Attempt::checked_afresh, Attempt::without_rewrites,
          Attempt::on_host};
}

std::string_view name_of(Attempt attempt) {
  constexpr std::array names{"", "kernels that were checked afresh", "direct convolutions",
                             "the model without graph rewrites", "the CPU for the whole model"};
  return names.at(static_cast<size_t>(attempt));
}

/// The miscompiles are worth reporting most of all when nothing passes.
Selection select_and_report(CompileContext& context, const std::vector<Region>& regions,
                            MiscompileReporter& reporter) {
  try {
    Selection selection = select_kernels(context, regions);
    reporter.catch_up();
    return selection;
  } catch (const CheckError&) {
    reporter.catch_up();
    throw;
  }
}

}  // namespace

Graph optimize(const Graph& model, const CompileOptions& options, Rewrites rewrites) {
  Graph graph = model;
  const auto run = [&](std::string_view name, Graph (*pass)(const Graph&)) {
    graph = run_everywhere(pass, graph);
    if (options.after_pass) options.after_pass(name, graph);
  };

  run("fold_constants", fold_constants);
  run("widen_scatters", widen_scatters);

  if (rewrites == Rewrites::all) {
    // Before simplifying moves epilogues into the flattened shapes.
    run("undo_flattening", undo_flattening);
    // Simplifying first brings a grouped convolution's BatchNorm up against it.
    run("simplify", simplify);
    run("merge_scales", merge_scales);
    run("choose_layouts", choose_layouts);
    // Layouts leave transposed constants and chains of reshapes behind.
    run("fold_transposed_constants", fold_constants);
    run("simplify_layouts", simplify);
    run("absorb_views", absorb_views);
    run("pad_pitches", pad_pitches);
  }
  // Last, because simplifying would remove the copies again.
  run("insert_copies", insert_copies);
  return graph;
}

Compiled compile(const Graph& model, CompileContext& context, MiscompileReporter& reporter) {
  require_within_limits(model, context);
  // The answer comes from the model as imported, so it goes through none of what follows.
  std::shared_ptr<format::AnswerT> answer;
  Background reference([&] { answer = context.answer(model); });
  Fallbacks fallbacks;
  bool had_winograd = false;
  for (const Attempt attempt : attempts_for(context)) {
    if (attempt == Attempt::without_winograd && !had_winograd) continue;
    CompileContext& own = attempt == Attempt::on_host ? context.host() : context;
    if (attempt == Attempt::checked_afresh) context.distrust_verdicts();
    if (attempt != Attempt::as_recorded) fallbacks.back()->replacement = name_of(attempt);

    const Graph graph =
        optimize(model, own.options(),
                 attempt >= Attempt::without_rewrites ? Rewrites::none : Rewrites::all);
    const size_t known_faults = context.rejections().size();
    Selection selection =
        select_and_report(own,
                          attempt == Attempt::as_recorded ? regions_for(graph, own)
                                                          : cut_regions(graph, Winograd::never),
                          reporter);
    had_winograd = std::ranges::any_of(selection.calls,
                                       [](const Call& call) { return call.rewrite != nullptr; });
    // The very kernels that have just failed together get no second chance to be lucky.
    if (attempt == Attempt::checked_afresh && context.rejections().size() == known_faults) continue;
    selection.is_stand_in = attempt == Attempt::on_host;
    selection.fallbacks.insert(selection.fallbacks.end(), fallbacks.begin(), fallbacks.end());

    const Graph spliced = splice_rewrites(graph, selection.calls);
    reference.wait();
    const auto artifact = assemble(spliced, selection, own.device(), answer, context.weights());
    const ModelVerdict verdict = own.check_model(artifact);
    if (verdict.status != ModelVerdict::Status::failed) {
      report_fallbacks(*artifact, own.options().strict);
      if (verdict.status == ModelVerdict::Status::inconclusive) {
        warn("the check of the whole model is inconclusive: " + verdict.detail);
      }
      return {artifact, verdict, reporter.folders()};
    }
    fallbacks.push_back(format::make<format::FallbackT>("the whole model", verdict.detail));
  }
  throw CheckError("the compiled model is wrong{}: {}",
                   context.options().reproducible ? "" : ", even without graph rewrites",
                   fallbacks.back()->reason);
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
