#include "compile/pipeline.h"

#include "codegen/codegen.h"
#include "compile/plan/assemble.h"
#include "compile/select.h"
#include "optimize/passes/codes.h"
#include "optimize/passes/passes.h"
#include "support/os/pages.h"

namespace veritune {

Graph optimize(const Graph& model, const CompileOptions& options, Rewrites rewrites) {
  Graph graph = model;
  const auto run = [&](std::string_view name, Graph (*pass)(const Graph&)) {
    graph = run_everywhere(pass, graph);
    if (options.after_pass) options.after_pass(name, graph);
  };

  const bool keeps_bytes =
      rewrites != Rewrites::none && options.target == "cpu" && widens_bytes(model);
  if (keeps_bytes) {
    run("fold_around_codes", fold_around_codes);
    run("multiply_codes", multiply_codes);
  }
  run("fold_constants", fold_constants);
  if (keeps_bytes) run("requantize", requantize);
  run("widen_scatters", widen_scatters);

  if (rewrites != Rewrites::none) {
    if (options.has_state) run("merge_equal_nodes", merge_equal_nodes);
    if (options.has_state) run("read_caches", read_caches);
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
    // A GPU's caches do not collide so, and each margin would cost it a launch.
    if (options.target == "cpu") run("pad_pitches", pad_pitches);
    if (options.target == "cpu" && !options.has_state) run("pack_factors", pack_factors);
    if (options.target == "cpu" && has_narrow_weights(model)) run("narrow_weights", narrow_weights);
    if (options.target == "cuda") run("narrow_factors", narrow_factors);
  }
  // Last, because simplifying would remove the copies again.
  run("insert_copies", insert_copies);
  if (options.has_state && options.target == "cpu") {
    graph = extend_in_place(graph);
    if (options.after_pass) options.after_pass("extend_in_place", graph);
  }
  return graph;
}

std::shared_ptr<const Artifact> run_pipeline(
    const Graph& model, CompileContext& context, Rewrites rewrites,
    const std::function<std::shared_ptr<format::AnswerT>()>& answer) {
  const Graph graph = optimize(model, context.options(), rewrites);
  const std::vector<Region> regions =
      rewrites == Rewrites::all ? regions_for(graph, context) : cut_regions(graph, Offers::none);
  // Schedules, lowers, generates and checks each kernel.
  Selection selection = select_kernels(context, regions);
  const Graph spliced = splice_rewrites(graph, selection.calls);
  std::shared_ptr<format::AnswerT> expected = answer();
  // Packing the weights is the peak of a compile's memory.
  trim_heap();
  codegen::page_out_back_end();
  return assemble(spliced, example_lengths(model), selection, context.device(), std::move(expected),
                  context.weights());
}

}  // namespace veritune
