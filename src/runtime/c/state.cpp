#include <algorithm>

#include "runtime/c/handles.h"
#include "runtime/carried_tensors.h"

struct veritune_state {
  explicit veritune_state(const veritune_model& own)
      : model{own.loaded, own.module, own.lengths, own.input_types},
        tensors(own.module->model().carries) {
    model.inputs = veritune::c::describe_ports(model.input_types);
  }

  veritune_model model;
  veritune::CarriedTensors tensors;
  std::vector<veritune::Tensor> results;  ///< of the last run, which the model's outputs describe
};

namespace veritune::c {
namespace {

NamedTensors borrow_inputs(const veritune_model& model, const void* const* buffers,
                           const int64_t* const* given) {
  Signature ports = model.input_types;
  const auto is_open = [](const Port& port) { return std::ranges::count(port.type.shape, -1) > 0; };
  if (given != nullptr || std::ranges::any_of(ports, is_open)) {
    const InputShapes shapes = shapes_from(model, given);
    for (Port& port : ports) validate_shape(port.type.shape = shapes.at(port.name));
  }
  NamedTensors inputs;
  for (const Tensor& input : with_plain_bools(borrow_buffers(ports, buffers))) {
    inputs.emplace(ports[inputs.size()].name, input);
  }
  return inputs;
}

CarriedTensors::Outputs step(const veritune_model& model, const NamedTensors& inputs,
                             const Module::Placer& place) {
  InputShapes shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  const auto [module, lengths] = variant_for(model, shapes);
  std::vector<Tensor> in_order;
  for (const Port& port : module->inputs()) {
    in_order.push_back(port.name == seed_input ? model.loaded->seeds.next() : inputs.at(port.name));
  }
  CarriedTensors::Outputs outputs;
  for (const Tensor& result : module->run_in_order(in_order, nullptr, lengths, place)) {
    outputs.emplace_back(module->outputs()[outputs.size()].name, result);
  }
  return outputs;
}

void run(veritune_state& state, const void* const* buffers, const int64_t* const* shapes) {
  veritune_model& model = state.model;
  const CarriedTensors::Outputs outputs =
      state.tensors.run(borrow_inputs(model, buffers, shapes),
                        [&](const NamedTensors& inputs, const Module::Placer& place) {
                          return step(model, inputs, place);
                        });
  model.output_types.clear();
  state.results.clear();
  for (const auto& [name, tensor] : outputs) {
    model.output_types.push_back({name, tensor.type()});
    state.results.push_back(tensor);
  }
  model.outputs = describe_ports(model.output_types);
}

}  // namespace
}  // namespace veritune::c

veritune_status veritune_state_new(const veritune_model* model, veritune_state** state) {
  return veritune::c::guarded([&] {
    if (state != nullptr) *state = nullptr;
    if (model == nullptr || state == nullptr) {
      throw veritune::InputError("the model or the place for its state is NULL");
    }
    if (model->module->model().carries.empty()) {
      throw veritune::InputError("the artifact carries nothing; save it from a state");
    }
    *state = new veritune_state(*model);
  });
}

void veritune_state_free(veritune_state* state) {
  delete state;
}

veritune_status veritune_state_run(veritune_state* state, const void* const* inputs,
                                   const int64_t* const* shapes, const veritune_token* token) {
  return veritune::c::guarded([&] {
    if (state == nullptr) throw veritune::InputError("the state is NULL");
    const veritune::CancellationScope scope(token != nullptr ? &token->is_cancelled : nullptr);
    veritune::c::run(*state, inputs, shapes);
  });
}

const veritune_port* veritune_state_output(const veritune_state* state, size_t index,
                                           const void** data) {
  const bool exists = state != nullptr && index < state->model.outputs.size();
  if (data != nullptr) *data = exists ? state->results[index].address() : nullptr;
  return exists ? &state->model.outputs[index] : nullptr;
}

int64_t veritune_state_length(const veritune_state* state) {
  return state != nullptr ? state->tensors.length() : 0;
}

veritune_status veritune_state_truncate(veritune_state* state, int64_t length) {
  return veritune::c::guarded([&] {
    if (state == nullptr) throw veritune::InputError("the state is NULL");
    state->tensors.truncate(length);
  });
}

void veritune_state_reset(veritune_state* state) {
  if (state != nullptr) state->tensors.reset();
}
