#include "diagnose/judge/case.h"

#include <algorithm>

#include "diagnose/causes/causes.h"
#include "diagnose/judge/judge.h"
#include "reference/elementwise.h"
#include "support/text.h"
#include "tensor/seed.h"

namespace veritune::diagnose {
namespace {

/// A graph in which each of a result's tensors is an output, and is read from an input instead.
struct OwnOperands {
  Graph graph;
  Run inputs;
};

OwnOperands on_own_operands(const Graph& model, const Run& inputs,
                            const std::multimap<ValueId, std::string>& names,
                            const NamedTensors& result) {
  OwnOperands cut;
  std::vector<ValueId> renumbered(model.size());
  size_t next_input = 0;
  for (ValueId value = 0; value < model.size(); ++value) {
    Node node = model[value];
    for (ValueId& operand : node.operands) operand = renumbered[operand];
    // A faulty node may well put an index out of range for the next.
    if (node.is<Require>()) node.operation = Reshape{};
    if (node.is<Input>()) cut.inputs.push_back(inputs[next_input++]);
    const ValueId computed = renumbered[value] = cut.graph.add(node);
    for (auto [entry, end] = names.equal_range(value); entry != end; ++entry) {
      cut.graph.add_output(entry->second, computed);
      const Tensor& own = result.at(entry->second);
      if (renumbered[value] != computed || own.shape() != node.shape() || node.is<Repeat>()) {
        continue;
      }
      renumbered[value] = cut.graph.add({Input{}, {}, node.type, fmt::format("own {}", value)});
      cut.inputs.push_back(reference::cast(own, node.type.dtype));
    }
  }
  return cut;
}

/// The layers say more than the outputs, unless each is right on operands that were already off.
Judgement merged(const Judgement& whole, const Judgement& layers, bool has_decisions) {
  const bool whole_rules =
      whole.verdict == Verdict::different_input || layers.verdict == Verdict::correct;
  Judgement judgement = whole_rules ? whole : layers;
  judgement.outputs = whole.outputs;
  judgement.layers = layers.outputs;
  if (layers.verdict == Verdict::correct) {
    judgement.evidence.push_back(
        fmt::format("Each of its {} is right for the result's own operands.",
                    counted(std::ssize(layers.outputs), "tensor")));
    const bool is_misshapen = std::ranges::any_of(whole.outputs, &Reading::is_misshapen);
    if (whole.verdict == Verdict::wrong && has_decisions && !is_misshapen) {
      judgement.verdict = Verdict::unstable;
      judgement.cause = "near-tie";
      judgement.summary = "every node is right, and near-ties between them flip within the noise";
      judgement.next_step = "Compare the tensors before the first comparison or rounding.";
      judgement.faulty_nodes.clear();
      judgement.tensor.reset();
    }
  } else if (!whole_rules) {
    const Reading worst = std::ranges::max(whole.outputs, {}, &Reading::severity);
    judgement.evidence.insert(judgement.evidence.begin(), statement_of(worst));
  }
  return judgement;
}

}  // namespace

Case::Case(Traced traced, Run inputs)
    : needed_values_(std::move(traced.needed_values)),
      oracle_(std::move(traced.graph), std::move(inputs)) {
  for (const auto& [name, value] : graph().outputs()) places_.emplace(name, value);
  for (ValueId value = 0; value < graph().size(); ++value) {
    if (!graph()[value].name.empty()) places_.emplace(graph()[value].name, value);
  }
}

Case Case::of(const Model& model, const NamedTensors& inputs) {
  Traced traced = model.trace(inputs);
  for (const ValueId input : traced.graph.inputs()) {
    if (traced.graph[input].name != seed_input) continue;
    throw UnsupportedError(
        "{}: it draws random numbers, as a model does in training mode; no two runtimes share "
        "those, so their results cannot be compared",
        traced.graph[users_of(traced.graph)[input].at(0)].origin);
  }
  Run arranged = arrange(input_signature(traced.graph), inputs);
  return {std::move(traced), std::move(arranged)};
}

NamedTensors Case::expected() const {
  NamedTensors outputs;
  for (const auto& [name, type] : output_signature(graph())) {
    outputs.emplace(name, reference::cast(oracle_.tolerance(outputs.size()).right(), type.dtype));
  }
  return outputs;
}

Judgement Case::judge_layers(const NamedTensors& result) const {
  std::multimap<ValueId, std::string> names;
  for (const auto& [name, tensor] : result) {
    if (has_tensor(name)) names.emplace(places_.at(name), name);
  }
  OwnOperands cut = on_own_operands(graph(), inputs(), names, result);
  Oracle oracle(std::move(cut.graph), std::move(cut.inputs));
  return judge_outputs(oracle, result, Standpoint::own_operands);
}

/// A count, such as NonZero's, may rest on a near-tie.
void Case::excuse_shapes(Judgement& judgement) const {
  const auto is_wrong_in_value = [](const Reading& reading) {
    return reading.verdict == Verdict::wrong && !reading.is_misshapen;
  };
  if (needed_values_.empty() || std::ranges::none_of(judgement.outputs, &Reading::is_misshapen) ||
      std::ranges::any_of(judgement.outputs, is_wrong_in_value)) {
    return;
  }
  Graph counts;
  for (Node node : graph().nodes()) {
    if (node.is<Require>()) node.operation = Reshape{};
    counts.add(std::move(node));
  }
  for (const ValueId value : needed_values_) counts.add_output(std::to_string(value), value);
  const std::optional<std::string> node = unstable_node(Oracle(std::move(counts), inputs()));
  if (!node) return;
  for (Reading& reading : judgement.outputs) {
    if (reading.is_misshapen) reading.verdict = Verdict::unstable;
  }
  judgement.verdict = Verdict::unstable;
  judgement.cause = "near-tie";
  judgement.tensor.reset();
  judgement.faulty_nodes.clear();
  judgement.summary = fmt::format("a near-tie in {} decides its shape", *node);
  judgement.evidence.emplace_back(
      "The evidence is thin: the reference's shapes change within the noise too, but elements "
      "cannot be compared across shapes.");
  judgement.next_step = fmt::format("Compare the values that go into {}.", *node);
}

Judgement Case::judge(const NamedTensors& result, Inputs inputs) {
  Judgement whole = judge_outputs(
      oracle_, result, inputs == Inputs::trusted ? Standpoint::trusted_inputs : Standpoint::inputs);
  const auto is_intermediate = [&](const auto& entry) {
    return has_tensor(entry.first) &&
           std::ranges::count(graph().outputs(), entry.first, &Output::name) == 0;
  };
  const auto is_missing = [&](const Output& output) { return !result.contains(output.name); };
  if (std::ranges::any_of(graph().outputs(), is_missing)) return whole;
  if (std::ranges::any_of(result, is_intermediate)) {
    whole = merged(whole, judge_layers(result), oracle_.widened().has_decisions());
  }
  if (whole.verdict == Verdict::wrong) excuse_shapes(whole);
  return whole;
}

}  // namespace veritune::diagnose
