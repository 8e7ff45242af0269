// The pipeline.
#include "compile/compile.h"

#include "compile/assemble.h"
#include "optimize/passes.h"
#include "support/log.h"

namespace veritune {

Graph optimize(const Graph& model, const CompileOptions& options, Rewrites rewrites) {
  Graph graph = model;
  const auto run = [&](std::string_view name, Graph (*pass)(const Graph&)) {
    graph = pass(graph);
    if (options.after_pass) options.after_pass(name, graph);
  };

  run("fold_constants", fold_constants);
  require_compilable(graph);
  if (rewrites == Rewrites::all) {
    // Simplifying first brings a grouped convolution's BatchNorm up against it.
    run("simplify", simplify);
    run("fold_scales", fold_scales);
    run("choose_layouts", choose_layouts);
    // Layouts leave transposed constants and chains of reshapes behind.
    run("fold_transposed_constants", fold_constants);
    run("simplify_layouts", simplify);
  }
  // Last, because simplifying would remove the copies again.
  run("insert_copies", insert_copies);
  return graph;
}

Compiled compile(const Graph& model, Workbench& bench) {
  Fallbacks fallbacks;
  for (const Rewrites rewrites : {Rewrites::all, Rewrites::none}) {
    const Graph graph = optimize(model, bench.options(), rewrites);
    Selection selection = select_kernels(bench, cut_regions(graph));
    selection.fallbacks.insert(selection.fallbacks.end(), fallbacks.begin(), fallbacks.end());
    const MemoryPlan plan = plan_memory(graph, selection.calls);
    validate_memory_plan(graph, selection.calls, plan);

    // The answer comes from the model as imported, so it has been through none of the above.
    const auto answer = bench.answer(model);
    const auto artifact = assemble(graph, selection, plan, bench.machine(), answer);
    const ModelVerdict verdict =
        bench.check_model(*artifact, generated_inputs(input_signature(model)), *answer);

    if (verdict.status != ModelVerdict::Status::failed) {
      report_fallbacks(*artifact, bench.options().strict);
      if (verdict.status == ModelVerdict::Status::inconclusive) {
        warn("the check of the whole model is inconclusive: " + verdict.detail);
      }
      return {artifact, verdict};
    }
    fallbacks.push_back(format::make<format::FallbackT>("the whole model", verdict.detail,
                                                        "the model without graph rewrites"));
  }
  throw CheckError("the compiled model is wrong, even without graph rewrites: {}",
                   fallbacks.back()->reason);
}

Compiled compile(const Graph& model, const CompileOptions& options) {
  Workbench bench(options);
  return compile(model, bench);
}

void report_fallbacks(const Artifact& artifact, bool strict) {
  for (const auto& fallback : artifact.model().fallbacks) {
    const std::string failure =
        fmt::format("{} failed its check ({})", fallback->kernel, fallback->reason);
    if (strict) throw CheckError("{}, and strict mode allows no fallback", failure);
    warn(fmt::format("{}; using {} instead", failure, fallback->replacement));
  }
}

}  // namespace veritune
