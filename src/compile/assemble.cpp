#include "compile/assemble.h"

#include <utility>

#include "graph/text.h"
#include "support/arithmetic.h"
#include "support/parallel.h"
#include "support/version.h"

namespace veritune {
namespace {

/// Lays constants out in the order of their use, each once for each way in which it is packed.
class WeightLayout {
 public:
  explicit WeightLayout(const Graph& graph) : graph_(graph) {}

  int64_t size() const { return size_; }

  format::Slot place(ValueId constant, const probe::Packing& packing) {
    const auto [entry, is_new] = offsets_.emplace(std::pair(constant, packing), size_);
    if (is_new) size_ += round_up(packing.size(), cache_line);
    return {entry->second, 0, format::Space::weights};
  }

  void write(std::span<float> weights) const {
    const std::vector entries(offsets_.begin(), offsets_.end());
    parallel_for(entries.size(), [&](size_t i) {
      const auto& [constant, packing] = entries[i].first;
      probe::pack(graph_[constant].as<Constant>()->value.elements<float>(), packing,
                  weights.subspan(entries[i].second, packing.size()));
    });
  }

 private:
  const Graph& graph_;
  std::map<std::pair<ValueId, probe::Packing>, int64_t> offsets_;
  int64_t size_ = 0;
};

std::shared_ptr<format::PortT> port_of(const std::string& name, const TensorType& type) {
  return format::make<format::PortT>(name, std::string(name_of(type.dtype)), type.shape);
}

std::shared_ptr<format::KernelT> entry_of(const Kernel& kernel, const CheckedKernel& checked,
                                          const Machine& machine) {
  auto entry = std::make_shared<format::KernelT>();
  entry->code = checked.code;
  entry->description = describe(kernel);
  entry->schedule = to_string(checked.schedule);
  entry->operations = operation_count(kernel);
  entry->graph = print_graph(kernel.graph);
  entry->weights = kernel.weights;
  entry->enclosing = kernel.enclosing;
  if (machine.accelerator) {
    const Affine position =
        flatten(identity_access(kernel.shape().size()), dense_strides(kernel.enclosing));
    entry->span = position.bounds(ranges_of(kernel.shape())).size();
  }
  return entry;
}

}  // namespace

Kernel kernel_of(const format::KernelT& stored) {
  return {parse_graph(stored.graph), stored.weights, stored.enclosing};
}

std::shared_ptr<const Artifact> assemble(const Graph& graph, const Selection& selection,
                                         const MemoryPlan& plan, const Machine& machine,
                                         std::shared_ptr<format::AnswerT> answer) {
  format::ModelT model;
  model.compiler = version;
  model.isa = traits_of(machine.isa).name;
  model.device = machine.name;
  model.threads = machine.threads;
  if (machine.accelerator) {
    model.accelerator = machine.accelerator->name;
    model.driver = machine.accelerator->driver;
  }
  model.arena = plan.arena;
  model.answer = std::move(answer);
  model.fallbacks = selection.fallbacks;
  model.is_stand_in = selection.is_stand_in;
  for (const auto& [name, type] : input_signature(graph)) {
    model.inputs.push_back(port_of(name, type));
  }
  for (const auto& [name, value] : graph.outputs()) {
    model.outputs.push_back(port_of(name, graph[value].type));
  }

  WeightLayout weights(graph);
  std::map<std::tuple<std::string, Schedule, bool>, uint32_t> numbers;
  for (size_t step = 0; step < selection.calls.size(); ++step) {
    const Call& call = selection.calls[step];
    const CheckedKernel& checked = selection.kernels[step];
    const auto [number, is_new] = numbers.emplace(
        std::tuple(digest_of(call.kernel), checked.schedule, format::is_offloaded(*checked.code)),
        numbers.size());
    if (is_new) model.kernels.push_back(entry_of(call.kernel, checked, machine));

    std::vector<format::Slot> slots;
    for (const ValueId argument : call.arguments) {
      const probe::Packing packing = format::to_packing(*checked.code->packings[slots.size()]);
      slots.push_back(graph[argument].is<Constant>() ? weights.place(argument, packing)
                                                     : plan.slots.at(argument));
    }
    slots.push_back(plan.slots.at(call.result));
    model.steps.push_back(
        format::make<format::StepT>(number->second, slots, graph[call.result].origin));
  }
  return std::make_shared<const Artifact>(model, weights.size(),
                                          [&](std::span<float> memory) { weights.write(memory); });
}

}  // namespace veritune
