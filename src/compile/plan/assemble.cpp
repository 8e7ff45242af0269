#include "compile/plan/assemble.h"

#include <utility>

#include "compile/plan/memory_plan.h"
#include "graph/lengths.h"
#include "graph/text/text.h"
#include "runtime/format/numbers.h"
#include "support/arithmetic.h"
#include "support/version.h"

namespace veritune {
namespace {

using format::Slot;

std::shared_ptr<format::PortT> port_of(const std::string& name, const ValueType& type,
                                       const Shape& lengths, FormulaWriter& number) {
  auto port = format::make<format::PortT>(name, std::string(name_of(type.dtype)));
  for (const Extent& extent : type.shape) port->shape.push_back(extent.evaluate(lengths));
  if (type.shape.is_open()) port->extents = number(type.shape);
  return port;
}

/// From the first element of its result to the last.
Extent span_of(const Kernel& kernel) {
  const Affine position =
      flatten(identity_access(kernel.shape().size()), dense_strides(kernel.enclosing));
  return position.bounds(ranges_of(kernel.shape())).size();
}

std::shared_ptr<format::KernelT> entry_of(const Kernel& kernel, const CheckedKernel& checked,
                                          const Machine& machine) {
  auto entry = std::make_shared<format::KernelT>();
  entry->code = checked.code;
  entry->description = describe(kernel);
  entry->schedule = to_string(checked.schedule);
  entry->operations = kernel.is_open() ? 0 : operation_count(kernel);
  entry->graph = print_graph(kernel.graph);
  entry->weights = kernel.weights;
  if (kernel.enclosing.is_open()) {
    Graph shape;
    shape.add_output("", shape.add({Input{}, {}, {DType::boolean, kernel.enclosing}}));
    entry->open_enclosing = print_graph(shape);
  } else {
    entry->enclosing = kernel.enclosing;
  }
  entry->is_reproducible = kernel.is_reproducible;
  if (machine.accelerator && !kernel.is_open()) entry->span = span_of(kernel);
  return entry;
}

/// At the least lengths, the typical ones, and some that tell the symbols apart.
void validate_at_some_lengths(const Graph& graph, const std::vector<Call>& calls,
                              const MemoryPlan& plan, const format::ModelT& model,
                              const std::set<Symbol>& symbols) {
  for (const Shape& lengths :
       std::set{lengths_of(symbols, &Symbol::low), lengths_of(symbols), model.lengths}) {
    const format::Numbers number(model.formulas, lengths);
    MemoryPlan own{{}, number(plan.arena)};
    for (const auto& [value, slot] : plan.slots) {
      own.slots[value] = {number(slot.offset()), slot.port(), slot.space()};
    }
    validate_memory_plan(graph.is_open() ? specialized(graph, lengths) : graph, calls, own);
  }
}

/// Where one graph's tensors are in the whole model, in bytes. A body's inputs and outputs are not
/// the model's, and its arena is a part of the model's.
struct Frame {
  const Graph& graph;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  MemoryPlan plan = {};
  Slot arena = {};
};

class Assembler {
 public:
  Assembler(const Selection& selection, const Machine& machine, format::ModelT& model,
            std::set<Symbol> symbols)
      : selection_(selection), machine_(machine), model_(model), symbols_(std::move(symbols)) {}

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
    frame.plan = plan_memory(frame.graph, calls, number_, bank_size());
    validate_at_some_lengths(frame.graph, calls, frame.plan, model_, symbols_);
    for (const auto& [value, slot] : frame.plan.slots) note_size(frame.graph[value]);
    frame.arena = reserve(frame.plan.arena);

    const std::vector<std::vector<ValueId>> users = users_of(frame.graph);
    std::optional<ValueId> condition;
    std::shared_ptr<format::LoopT> branch;
    for (const Call& call : calls) {
      const Node& node = frame.graph[call.result];
      if (std::exchange(condition, call.condition) != call.condition && call.condition) {
        branch = add_branch(slot_of(frame, *call.condition), node.origin);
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
      } else if (const auto* lengths = node.as<Lengths>()) {
        step->writes_lengths = true;
        step->lengths = number_(lengths->values);
        step->slots = {slot_of(frame, call.result)};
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

  void note_size(const Node& node) {
    if (!node.shape().is_open()) return;
    model_.largest = number_.maximum(model_.largest, number_(element_count(node.shape())));
  }

  Slot slot_of(const Frame& frame, ValueId value) {
    const Slot& own = frame.plan.slots.at(value);
    const Slot& home = own.space() == format::Space::arena   ? frame.arena
                       : own.space() == format::Space::input ? frame.inputs.at(own.port())
                                                             : frame.outputs.at(own.port());
    return {number_.add(home.offset(), own.offset()), home.port(), home.space()};
  }

  /// The size is a multiple of 64.
  Slot reserve(int64_t size) {
    return {std::exchange(model_.arena, number_.add(model_.arena, size)), 0, format::Space::arena};
  }

  Slot reserve_for(const ValueType& type) {
    return reserve(number_(round_up(type.byte_count(), 64)));
  }

  /// Constants lie in the order of their use, each once for each way in which it is packed.
  Slot locate(const Frame& frame, ValueId value,
              std::shared_ptr<format::PackingT> packing = nullptr) {
    const auto* constant = frame.graph[value].as<Constant>();
    if (constant == nullptr) return slot_of(frame, value);
    const Tensor& tensor = constant->value;
    if (tensor.size() == 0) return reserve(0);
    if (!packing) packing = to_format(std::nullopt, tensor.type());
    std::string& digest = digests_[constant];
    if (digest.empty()) constants_.emplace(digest = digest_of(tensor), *constant);
    const probe::Packing layout = format::to_packing(*packing);
    const auto [entry, is_new] = offsets_.emplace(std::pair(digest, layout), weight_bytes_);
    if (is_new) {
      format::WeightT& weight = *weights_.emplace_back(std::make_shared<format::WeightT>());
      weight.offset = weight_bytes_;
      weight.digest = digest;
      weight.packing = packing;
      weight_bytes_ += round_up(format::packed_size(*packing), 64);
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
    step.lengths = number_(call.lengths);
    for (const ValueId argument : call.arguments) {
      step.slots.push_back(locate(frame, argument, checked.code->packings[step.slots.size()]));
    }
    step.slots.push_back(slot_of(frame, call.result));
    if (!machine_.accelerator || !call.kernel.is_open()) return;
    for (const auto& packing : checked.code->packings) {
      const int64_t packed = format::packed_size(*packing);
      const Node& argument = frame.graph[call.arguments[step.sizes.size()]];
      step.sizes.push_back(packed > 0 ? packed : number_(argument.type.byte_count()));
    }
    const auto meaning = [&](const Symbol& symbol) { return call.lengths.at(symbol.number); };
    step.sizes.push_back(number_(span_of(call.kernel).substitute(meaning) * checked.code->width));
  }

  /// A loop of one trip or none, with no steps in it yet.
  std::shared_ptr<format::LoopT> add_branch(const Slot& condition, const std::string& origin) {
    const auto step = model_.steps.emplace_back(std::make_shared<format::StepT>());
    step->origin = origin;
    step->loop = std::make_shared<format::LoopT>();
    step->loop->trips = 1;
    step->loop->counter = std::make_shared<Slot>(reserve_for({DType::int64, {}}));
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
    loop->trips = number_(repeat.trips);
    loop->counter = std::make_shared<Slot>(slot_of(frame, value));
    Frame body{*repeat.body, {*loop->counter}, {}};
    for (const ValueId operand : node.operands) body.inputs.push_back(locate(frame, operand));
    std::vector<int64_t> sizes;
    const std::vector<ValueType> types = output_types(body.graph);
    for (const ValueType& type : types) {
      sizes.push_back(number_(type.byte_count()));
      body.outputs.push_back(reserve_for(type));
    }
    for (size_t state = 0; state < repeat.states; ++state) {
      if (sizes[state] == 0) continue;
      const Slot cell = reserve_for(types[state]);
      loop->before.emplace_back(std::exchange(body.inputs[1 + state], cell), cell, sizes[state], 0);
      loop->after_trip.emplace_back(body.outputs[state], cell, sizes[state], 0);
    }
    if (repeat.is_conditional) loop->condition = std::make_shared<Slot>(body.inputs[1]);
    for (const ValueId user : users) {
      if (!frame.graph[user].is<Result>()) continue;
      const size_t i = frame.graph[user].as<Result>()->position;
      if (i < repeat.states) {
        loop->after.emplace_back(body.inputs[1 + i], slot_of(frame, user), sizes[i], 0);
      } else {
        loop->after_trip.emplace_back(body.outputs[i], slot_of(frame, user), sizes[i], sizes[i]);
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
  std::set<Symbol> symbols_;
  FormulaWriter number_{model_.formulas};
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
  Extents enclosing = stored.enclosing;
  if (!stored.open_enclosing.empty()) enclosing = parse_graph(stored.open_enclosing)[0].shape();
  return {parse_graph(stored.graph), stored.weights, enclosing, stored.is_reproducible};
}

Shape example_lengths(const Graph& model) {
  int64_t turn = 0;
  return lengths_of(symbols_of(model), [&](const Symbol& symbol) {
    return ceil_div(symbol.typical, 5) + 1 + (symbol.typical > 1 ? turn++ % 2 : 0);
  });
}

format::ModelT empty_model(const Graph& graph, const Shape& lengths, const Machine& machine) {
  format::ModelT model;
  model.compiler = version;
  model.contract = contract_version;
  model.isa = isa_name(needed_of(machine.platform(), multiplies_bytes(graph)));
  model.system = name_of(machine.system);
  model.device = machine.name;
  model.threads = machine.threads;
  format::set_accelerator(model, machine.accelerator);
  model.answer = std::make_shared<format::AnswerT>();
  model.lengths = lengths;
  FormulaWriter number(model.formulas);
  for (const ValueId input : graph.inputs()) {
    model.inputs.push_back(port_of(graph[input].name, graph[input].type, lengths, number));
  }
  for (const auto& [name, value] : graph.outputs()) {
    model.outputs.push_back(port_of(name, graph[value].type, lengths, number));
  }
  return model;
}

std::shared_ptr<const Artifact> assemble(const Graph& graph, const Shape& lengths,
                                         const Selection& selection, const Machine& machine,
                                         std::shared_ptr<format::AnswerT> answer,
                                         WeightPool& pool) {
  format::ModelT model = empty_model(graph, lengths, machine);
  model.answer = std::move(answer);
  model.fallbacks = selection.fallbacks;
  for (size_t port = 0; port < model.outputs.size(); ++port) {
    if (const auto input = extended_input(graph, storage_of(graph, graph.outputs()[port].value))) {
      model.outputs[port]->extends =
          static_cast<int32_t>(std::ranges::find(graph.inputs(), *input) - graph.inputs().begin());
    }
  }
  const auto ports = [](size_t count, format::Space space) {
    std::vector<Slot> slots;
    for (uint32_t port = 0; port < count; ++port) slots.emplace_back(0, port, space);
    return slots;
  };
  Assembler assembler(selection, machine, model, symbols_of(graph));
  assembler.add_graph({graph, ports(model.inputs.size(), format::Space::input),
                       ports(model.outputs.size(), format::Space::output)});
  return std::make_shared<const Artifact>(model, assembler.pack_weights(pool));
}

}  // namespace veritune
