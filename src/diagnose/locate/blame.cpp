#include "diagnose/locate/blame.h"

#include <numeric>

#include "compile/compile.h"
#include "compile/plan/assemble.h"
#include "diagnose/judge/case.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

/// A loop's later trips cost much and add little.
constexpr int most_launches_of_step = 64;

/// Elements that the packing leaves out are never read, and become zero.
Tensor unpacked(const TensorType& type, const probe::Packing& packing, const std::byte* memory) {
  std::vector<int64_t> numbers(element_count(type.shape));
  std::iota(numbers.begin(), numbers.end(), 1);
  std::vector<int64_t> sources(packing.size());
  probe::pack(DType::int64, std::as_bytes(std::span(numbers)), packing,
              std::as_writable_bytes(std::span(sources)));
  Tensor tensor = Tensor::filled(type, 0);
  const size_t width = size_of(type.dtype);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] > 0) {
      std::memcpy(&tensor.bytes()[(sources[i] - 1) * width], memory + i * width, width);
    }
  }
  return tensor;
}

Tensor result_at(const Kernel& kernel, const std::byte* memory) {
  Tensor result(kernel.graph[kernel.result()].type);
  const Shape strides = dense_strides(kernel.enclosing);
  const int64_t span =
      flatten(identity_access(strides.size()), strides).bounds(ranges_of(kernel.shape())).size();
  probe::pack(result.dtype(), {memory, span * size_of(result.dtype())}, {kernel.shape(), strides},
              result.bytes());
  return result;
}

Judgement judge_launch(const format::KernelT& stored, std::span<void* const> operands) {
  const Kernel kernel = kernel_of(stored);
  Run arguments;
  for (const auto& [name, type] : input_signature(kernel.graph)) {
    const size_t position = arguments.size();
    arguments.push_back(unpacked(type, format::to_packing(*stored.code->packings.at(position)),
                                 static_cast<const std::byte*>(operands[position])));
  }
  const Tensor result = result_at(kernel, static_cast<const std::byte*>(operands.back()));
  return Case({kernel.graph}, arguments)
      .judge({{kernel.graph.outputs()[0].name, result}}, Case::Inputs::trusted);
}

bool is_fault(const Judgement& judgement) {
  return judgement.verdict > Verdict::undefined_behavior;
}

}  // namespace

std::optional<Blame> blame_pass(Case& subject, const Graph& model, CompileOptions options) {
  std::optional<Blame> blame;
  options.after_pass = [&, before = options.after_pass](std::string_view pass, Graph& graph) {
    if (before) before(pass, graph);
    if (blame) return;
    NamedTensors outputs;
    for (const Tensor& output :
         reference::evaluate(graph, subject.inputs(), reference::Mode::typed)) {
      outputs.emplace(graph.outputs()[outputs.size()].name, output);
    }
    if (is_fault(subject.judge(outputs, Case::Inputs::trusted))) {
      blame = {"the pass " + quote(pass),
               "The reference gives a wrong result on the graph after that pass, and a right one "
               "before it."};
    }
  };
  optimize(model, options);
  return blame;
}

std::optional<Blame> blame_kernel(const Module& module, std::span<const Tensor> inputs) {
  std::optional<Blame> blame;
  std::map<size_t, int> launches;
  module.watch(inputs, [&](size_t number, std::span<void* const> operands) {
    if (blame || ++launches[number] > most_launches_of_step) return;
    const format::StepT& step = *module.model().steps[number];
    const format::KernelT& kernel = *module.model().kernels.at(step.kernel);
    const Judgement judgement = judge_launch(kernel, operands);
    if (!is_fault(judgement)) return;
    blame = {fmt::format("the kernel {}{}", quote(kernel.description),
                         step.origin.empty() ? "" : ", which ends at " + step.origin),
             fmt::format("Under the schedule {}, on its own operands: {}", quote(kernel.schedule),
                         judgement.evidence.at(0))};
  });
  return blame;
}

Blame blame_compiler(Case& subject, const Graph& model, const CompileOptions& options) {
  if (auto pass = blame_pass(subject, model, options)) return *pass;
  const Module module(compile(model, options).artifact, options.threads);
  return blame_kernel(module, subject.inputs())
      .value_or(Blame{"the packing of weights or the memory plan",
                      "Every pass is right, and so is every kernel on the operands that it gets."});
}

}  // namespace veritune::diagnose
