#include "compile/plan/assemble.h"

#include <utility>

#include "compile/plan/memory_plan.h"
#include "graph/text/text.h"
#include "support/arithmetic.h"
#include "support/version.h"

namespace veritune {
namespace {

using format::Slot;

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
  entry->is_reproducible = kernel.is_reproducible;
  if (machine.accelerator) {
    const Affine position =
        flatten(identity_access(kernel.shape().size()), dense_strides(kernel.enclosing));
    entry->span = position.bounds(ranges_of(kernel.shape())).size();
  }
  return entry;
}

Slot moved(const Slot& slot, int64_t distance) {
  return {slot.offset() + distance, slot.port(), slot.space()};
}

/// Where one graph's tensors are in the whole model, in bytes. A body's inputs and outputs are not
/// the model's, and its arena is a part of the model's.
struct Frame {
  const Graph& graph;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  MemoryPlan plan = {};
  Slot arena = {};

  Slot slot_of(ValueId value) const {
    const Slot& own = plan.slots.at(value);
    if (own.space() == format::Space::arena) return moved(arena, own.offset());
    return moved((own.space() == format::Space::input ? inputs : outputs).at(own.port()),
                 own.offset());
  }
};

class Assembler {
 public:
  Assembler(const Selection& selection, const Machine& machine, format::ModelT& model)
      : selection_(selection), machine_(machine), model_(model) {}

  /// Bodies come in the order of `graphs_in`, as their calls do.
  void add_graph(Frame frame) {
    const size_t body = bodies_++;
    size_t number = next_call_;
    std::vector<Call> calls;
    for (; next_call_ < selection_.calls.size() && selection_.calls[next_call_].body == body;
         ++next_call_) {
      calls.push_back(selection_.calls[next_call_]);
    }
    calls = with_control(frame.graph, calls);
    frame.plan = plan_memory(frame.graph, calls, bank_size());
    validate_memory_plan(frame.graph, calls, frame.plan);
    frame.arena = reserve(frame.plan.arena);

    const std::vector<std::vector<ValueId>> users = users_of(frame.graph);
    std::optional<ValueId> condition;
    std::shared_ptr<format::LoopT> branch;
    for (const Call& call : calls) {
      const Node& node = frame.graph[call.result];
      if (std::exchange(condition, call.condition) != call.condition && call.condition) {
        branch = add_branch(frame.slot_of(*call.condition), node.origin);
      }
      if (call.condition) ++branch->length;
      const auto step = model_.steps.emplace_back(std::make_shared<format::StepT>());
      step->origin = node.origin;
      if (node.is<Repeat>()) {
        step->loop = add_loop(frame, call.result, users[call.result]);
      } else if (const auto* require = node.as<Require>()) {
        step->requirement = std::make_shared<format::RequirementT>();
        step->requirement->violation = std::make_shared<Slot>(locate(frame, node.operands[0]));
        step->requirement->message = require->message;
      } else {
        fill_launch(frame, call, selection_.kernels[number++], *step);
      }
    }
  }

  Blocks pack_weights(WeightPool& pool) const { return pool.blocks_for(weights_, constants_); }

 private:
  int64_t bank_size() const {
    return machine_.accelerator ? 4 * machine_.accelerator->largest_tensor()
                                : std::numeric_limits<int64_t>::max();
  }

  Slot reserve(int64_t size) {
    return {std::exchange(model_.arena, model_.arena + round_up(size, 64)), 0,
            format::Space::arena};
  }

  /// Constants lie in the order of their use, each once for each way in which it is packed.
  Slot locate(const Frame& frame, ValueId value,
              std::shared_ptr<format::PackingT> packing = nullptr) {
    const auto* constant = frame.graph[value].as<Constant>();
    if (constant == nullptr) return frame.slot_of(value);
    const Tensor& tensor = constant->value;
    if (tensor.size() == 0) return reserve(0);
    if (!packing) packing = to_format(std::nullopt, tensor.type());
    std::string& digest = digests_[constant];
    if (digest.empty()) constants_.emplace(digest = digest_of(tensor), tensor);
    const probe::Packing layout = format::to_packing(*packing);
    const auto [entry, is_new] = offsets_.emplace(std::pair(digest, layout), weight_bytes_);
    if (is_new) {
      format::WeightT& weight = *weights_.emplace_back(std::make_shared<format::WeightT>());
      weight.offset = weight_bytes_;
      weight.digest = digest;
      weight.packing = packing;
      weight_bytes_ += round_up(layout.size() * packing->width, 64);
    }
    return {entry->second, 0, format::Space::weights};
  }

  void fill_launch(const Frame& frame, const Call& call, const CheckedKernel& checked,
                   format::StepT& step) {
    const auto [number, is_new] = numbers_.emplace(
        std::tuple(digest_of(call.kernel), checked.schedule, format::is_offloaded(*checked.code)),
        numbers_.size());
    if (is_new) model_.kernels.push_back(entry_of(call.kernel, checked, machine_));
    step.kernel = number->second;
    for (const ValueId argument : call.arguments) {
      step.slots.push_back(locate(frame, argument, checked.code->packings[step.slots.size()]));
    }
    step.slots.push_back(frame.slot_of(call.result));
  }

  /// A loop of one trip or none, with no steps in it yet.
  std::shared_ptr<format::LoopT> add_branch(const Slot& condition, const std::string& origin) {
    const auto step = model_.steps.emplace_back(std::make_shared<format::StepT>());
    step->origin = origin;
    step->loop = std::make_shared<format::LoopT>();
    step->loop->trips = 1;
    step->loop->counter = std::make_shared<Slot>(reserve(sizeof(int64_t)));
    step->loop->condition = std::make_shared<Slot>(condition);
    return step->loop;
  }

  /// Each state has a cell that the body reads and another that it writes, so that no trip sees
  /// half of the next.
  std::shared_ptr<format::LoopT> add_loop(const Frame& frame, ValueId value,
                                          const std::vector<ValueId>& users) {
    const Node& node = frame.graph[value];
    const Repeat& repeat = *node.as<Repeat>();
    auto loop = std::make_shared<format::LoopT>();
    loop->trips = repeat.trips;
    loop->counter = std::make_shared<Slot>(frame.slot_of(value));
    Frame body{*repeat.body, {*loop->counter}, {}};
    for (const ValueId operand : node.operands) body.inputs.push_back(locate(frame, operand));
    std::vector<int64_t> sizes;
    for (const auto& [name, type] : output_signature(body.graph)) {
      body.outputs.push_back(reserve(sizes.emplace_back(type.byte_count())));
    }
    for (size_t state = 0; state < repeat.states; ++state) {
      if (sizes[state] == 0) continue;
      const Slot cell = reserve(sizes[state]);
      loop->before.emplace_back(std::exchange(body.inputs[1 + state], cell), cell, sizes[state], 0);
      loop->after_trip.emplace_back(body.outputs[state], cell, sizes[state], 0);
    }
    if (repeat.is_conditional) loop->condition = std::make_shared<Slot>(body.inputs[1]);
    for (const ValueId user : users) {
      if (!frame.graph[user].is<Result>()) continue;
      const size_t i = frame.graph[user].as<Result>()->position;
      if (i < repeat.states) {
        loop->after.emplace_back(body.inputs[1 + i], frame.slot_of(user), sizes[i], 0);
      } else {
        loop->after_trip.emplace_back(body.outputs[i], frame.slot_of(user), sizes[i], sizes[i]);
      }
    }
    const size_t first = model_.steps.size();
    add_graph(body);
    loop->length = model_.steps.size() - first;
    return loop;
  }

  const Selection& selection_;
  const Machine& machine_;
  format::ModelT& model_;
  size_t bodies_ = 0;
  size_t next_call_ = 0;
  std::map<std::tuple<std::string, Schedule, bool>, uint32_t> numbers_;
  std::map<const Constant*, std::string> digests_;
  std::map<std::pair<std::string, probe::Packing>, int64_t> offsets_;
  Constants constants_;
  WeightList weights_;
  int64_t weight_bytes_ = 0;
};

}  // namespace

Kernel kernel_of(const format::KernelT& stored) {
  return {parse_graph(stored.graph), stored.weights, stored.enclosing, stored.is_reproducible};
}

format::ModelT empty_model(const Graph& graph, const Machine& machine) {
  format::ModelT model;
  model.compiler = version;
  model.contract = contract_version;
  model.isa = traits_of(machine.isa).name;
  model.system = name_of(machine.system);
  model.device = machine.name;
  model.threads = machine.threads;
  format::set_accelerator(model, machine.accelerator);
  model.answer = std::make_shared<format::AnswerT>();
  for (const auto& [name, type] : input_signature(graph)) {
    model.inputs.push_back(port_of(name, type));
  }
  for (const auto& [name, type] : output_signature(graph)) {
    model.outputs.push_back(port_of(name, type));
  }
  return model;
}

std::shared_ptr<const Artifact> assemble(const Graph& graph, const Selection& selection,
                                         const Machine& machine,
                                         std::shared_ptr<format::AnswerT> answer,
                                         WeightPool& pool) {
  format::ModelT model = empty_model(graph, machine);
  model.answer = std::move(answer);
  model.fallbacks = selection.fallbacks;
  const auto ports = [](size_t count, format::Space space) {
    std::vector<Slot> slots;
    for (uint32_t port = 0; port < count; ++port) slots.emplace_back(0, port, space);
    return slots;
  };
  Assembler assembler(selection, machine, model);
  assembler.add_graph({graph, ports(model.inputs.size(), format::Space::input),
                       ports(model.outputs.size(), format::Space::output)});
  return std::make_shared<const Artifact>(model, assembler.pack_weights(pool));
}

}  // namespace veritune
