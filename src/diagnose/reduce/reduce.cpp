#include "diagnose/reduce/reduce.h"

#include <algorithm>

#include "diagnose/reduce/shrink.h"
#include "reference/hazards.h"
#include "reference/reference.h"
#include "support/cancellation.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

/// In place of a runner. `followed` is the tensor at which the hazard arises, once that is known.
RunOutcome sight_hazard(const Model& model, const NamedTensors& inputs, std::string& followed) {
  const Graph graph = model.trace(inputs).graph;
  const std::vector<Tensor> arranged = arrange(input_signature(graph), inputs);
  const auto [hazards, marks] = reference::trace_undefined(graph, arranged);
  const auto hazard = std::ranges::find_if(hazards, [&](const reference::Hazard& it) {
    return !it.outputs.empty() && (followed.empty() || it.tensor == followed);
  });
  if (hazard == hazards.end()) return {};
  followed = hazard->tensor;
  const Tensor& marked = marks.at(hazard->outputs[0]);
  const std::span<uint64_t> bits = marked.elements<uint64_t>();
  const auto first =
      std::ranges::find_if(bits, [&](uint64_t it) { return (it & hazard->mark) != 0; });
  RunOutcome outcome{
      {.verdict = Verdict::undefined_behavior,
       .cause = hazard->what,
       .tensor = hazard->tensor,
       .summary = fmt::format("in {}, {}", hazard->node, hazard->what),
       .evidence = {"ONNX leaves the result open there, so runtimes may differ. The expected "
                    "outputs are Veritune's."},
       .next_step = "Change the model or its inputs so that it stays within what ONNX defines.",
       .outputs = {{.tensor = hazard->outputs[0],
                    .shape = marked.shape(),
                    .verdict = Verdict::undefined_behavior,
                    .pattern = {.worst = coordinates_of(first - bits.begin(), marked.shape())}}}}};
  for (const Tensor& output : reference::evaluate(graph, arranged, reference::Mode::typed)) {
    outcome.expected.emplace(graph.outputs()[outcome.expected.size()].name, output);
  }
  return outcome;
}

Observer observer_for(const ReduceOptions& options) {
  if (!options.runner) {
    return [followed = std::make_shared<std::string>()](const Model& model,
                                                        const NamedTensors& inputs, bool) {
      return sight_hazard(model, inputs, *followed);
    };
  }
  if (!options.runner->takes_any_model) {
    throw InputError(
        "reducing needs a runner that takes the model and the inputs that it is given");
  }
  return observer_of(*options.runner);
}

}  // namespace

Size measure(const Submodel& submodel) {
  Size size{std::ssize(submodel.steps)};
  for (const auto& [name, tensor] : submodel.inputs) size.input_elements += tensor.size();
  for (const auto& [name, tensor] : submodel.weights) size.weight_elements += tensor.size();
  return size;
}

Reduction reduce(const Model& model, const NamedTensors& given, const ReduceOptions& options,
                 const std::function<void(const Reduction&)>& keep) {
  if (options.most_calls < 1) throw InputError("reducing needs at least one call of the runner");
  const NamedTensors inputs = admitted(model.inputs(), given);
  const Submodel whole = whole_of(model, inputs);
  const Observer observe = observer_for(options);
  const RunOutcome first = observe(model, inputs, true);
  if (first.judgement.verdict == Verdict::correct) {
    throw InputError("there is nothing to reduce: {}",
                     options.runner
                         ? "the runner's result is correct"
                         : "on these inputs, nothing that ONNX leaves open reaches an output; "
                           "to follow a runtime's fault, give a runner");
  }

  const bool has_failed = options.runner && first.judgement.verdict >= Verdict::timeout;
  if (const auto failure = has_failed ? failure_on_any_model(*options.runner) : std::nullopt) {
    throw InputError("the runner fails on a lone Relu too: {}{}", failure->detail,
                     failure->last_words.empty() ? "" : ", saying " + quote(failure->last_words));
  }

  const int64_t spent = has_failed ? 2 : 1;
  FaultReducer reducer(whole, first, observe, options.most_calls - spent);
  reducer.before_call = [&] { options.on_progress(reducer.calls() + spent, reducer.best()); };
  const auto keep_best = [&](bool is_complete) {
    const CancellationScope to_its_end(nullptr);
    Reduction reduction{reducer.best(),          reducer.outcome(),
                        measure(whole),          options.runner ? options.runner->description : "",
                        reducer.calls() + spent, is_complete};
    keep(reduction);
    return reduction;
  };
  try {
    for (const auto shrink : {shrink_nodes, shrink_shapes, shrink_values}) shrink(reducer);
  } catch (...) {
    keep_best(false);
    throw;
  }
  return keep_best(!reducer.is_spent());
}

}  // namespace veritune::diagnose
