#include "check/model_check.h"

#include <algorithm>
#include <array>
#include <limits>

#include "support/text.h"

namespace veritune {
namespace {

/// A result counts as depending on its input if another input moves it this many allowances.
constexpr double least_sensitivity = 10;

std::vector<Tensor> from_recipe(const Signature& inputs, probe::Recipe recipe) {
  std::vector<Tensor> tensors;
  for (const Port& port : inputs) {
    const Tensor& tensor = tensors.emplace_back(port.type);
    recipe.seed += uint64_t{1} << 40;
    probe::generate(recipe, tensor.size(), probe::Packing::none(tensor.size()),
                    tensor.elements<float>());
  }
  return tensors;
}

std::shared_ptr<protocol::TensorsT> to_message(const std::vector<Tensor>& tensors) {
  auto message = std::make_shared<protocol::TensorsT>();
  for (const Tensor& tensor : tensors) message->tensors.push_back(protocol::values_of(tensor));
  return message;
}

using Runs = std::vector<std::shared_ptr<protocol::TensorsT>>;

/// Of runs on the answer's inputs.
ModelVerdict compare_runs(const format::ModelT& model, const format::AnswerT& answer,
                          const Runs& runs) {
  ModelVerdict verdict;
  double worst = -1;
  for (size_t output = 0; output < answer.outputs.size(); ++output) {
    const format::ExpectedT& expected = *answer.outputs[output];
    double error = 0;
    for (const auto& run : runs) {
      error = std::max(error, distance_from(expected, run->tensors.at(output)->values));
    }
    if (error / expected.allowance > worst) {
      worst = error / expected.allowance;
      const double norm = std::max(norm_of(expected), expected.allowance);
      verdict.error = error / norm;
      verdict.allowed = expected.allowance / norm;
      verdict.detail =
          fmt::format("output {} is {:.1e} from the reference; rounding explains {:.1e}",
                      quote(model.outputs.at(output)->name), verdict.error, verdict.allowed);
    }
  }
  if (worst > 1) verdict.status = ModelVerdict::Status::failed;
  return verdict;
}

/// The first run is on the answer's inputs, the second on others, and the third on the first again.
ModelVerdict judge(const format::ModelT& model, const format::AnswerT& answer, const Runs& runs) {
  ModelVerdict verdict = compare_runs(model, answer, {runs.at(0), runs.at(2)});
  std::vector<std::string> insensitive;
  for (size_t output = 0; output < answer.outputs.size(); ++output) {
    const format::ExpectedT& expected = *answer.outputs[output];
    const double movement = distance_from(expected, runs.at(1)->tensors.at(output)->values);
    const bool has_numbers = norm_of(expected) > 0;
    if (!has_numbers || movement < least_sensitivity * expected.allowance) {
      insensitive.push_back(quote(model.outputs.at(output)->name));
    }
  }
  if (verdict.status == ModelVerdict::Status::passed && !insensitive.empty()) {
    verdict.status = ModelVerdict::Status::inconclusive;
    verdict.detail = fmt::format(
        "other inputs change {} by little more than rounding does, so agreeing with the reference "
        "shows little",
        join(insensitive));
  }
  return verdict;
}

}  // namespace

std::vector<Tensor> generated_inputs(const Signature& inputs) {
  return from_recipe(inputs, {1, -(1 << 22), 1 << 22, -21});
}

NamedTensors generated_inputs_by_name(const Signature& inputs) {
  NamedTensors named;
  for (const Tensor& tensor : generated_inputs(inputs)) {
    named.emplace(inputs[named.size()].name, tensor);
  }
  return named;
}

std::string_view name_of(ModelVerdict::Status status) {
  constexpr std::array<std::string_view, 3> names{"passed", "inconclusive", "failed"};
  return names[static_cast<size_t>(status)];
}

ModelVerdict check_model(Agent& agent, const Artifact& artifact, const std::vector<Tensor>& inputs,
                         const format::AnswerT& answer) {
  const format::ModelT& model = artifact.model();
  const auto given = to_message(inputs);
  const auto others =
      to_message(from_recipe(format::to_signature(model.inputs), {2, 1, 1 << 22, -20}));
  double seconds = 60;
  // A driver compiles each kernel again.
  for (const auto& kernel : model.kernels) {
    seconds += static_cast<double>(kernel->code->source.size()) / 1e3;
  }
  for (const auto& step : model.steps) seconds += model.kernels.at(step->kernel)->operations / 1e7;
  protocol::RunModelT request;
  request.runs = {given, others, given};
  try {
    const protocol::ReplyT reply =
        despite_a_kill([&] { return agent.run_model(request, artifact.bytes(), seconds); });
    if (reply.fault == protocol::Fault::none) return judge(model, answer, reply.runs);
    agent.stop();
    if (reply.fault == protocol::Fault::error) {
      throw DeviceError("veritune-agent: {}", reply.detail);
    }
    return {ModelVerdict::Status::failed, std::numeric_limits<double>::infinity(), 0, reply.detail};
  } catch (const AgentLost& lost) {
    return {ModelVerdict::Status::failed, std::numeric_limits<double>::infinity(), 0, lost.what()};
  }
}

ModelVerdict check_module(const Module& module) {
  const NamedTensors outputs = module.run(generated_inputs_by_name(module.inputs()));
  std::vector<Tensor> results;
  for (const Port& port : module.outputs()) results.push_back(outputs.at(port.name));
  const format::ModelT& model = module.artifact().model();
  return compare_runs(model, *model.answer, {to_message(results)});
}

}  // namespace veritune
