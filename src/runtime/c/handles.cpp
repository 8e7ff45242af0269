#include "runtime/c/handles.h"

#include <algorithm>

#include "support/text.h"

namespace veritune::c {

std::vector<veritune_port> describe_ports(const Signature& ports) {
  std::vector<veritune_port> described;
  for (const auto& [name, type] : ports) {
    const bool is_open = std::ranges::count(type.shape, -1) > 0;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
    described.push_back({name.c_str(), name_of(type.dtype).data(), type.shape.size(),
                         type.shape.data(), is_open ? 0 : static_cast<size_t>(type.byte_count())});
  }
  return described;
}

InputShapes shapes_from(const veritune_model& model, const int64_t* const* given) {
  InputShapes shapes;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const veritune_port& port = model.inputs[i];
    const int64_t* shape = given != nullptr ? given[i] : nullptr;
    if (shape == nullptr && port.rank > 0) throw InputError("{} has no shape", quote(port.name));
    shapes[port.name].assign(shape, shape + port.rank);
  }
  return shapes;
}

std::pair<const Module*, Shape> variant_for(const veritune_model& model,
                                            const InputShapes& shapes) {
  const auto& variants = model.loaded->variants;
  for (const auto& module : variants) {
    if (const auto lengths = format::lengths_for(module->model(), shapes)) {
      return {module.get(), *lengths};
    }
  }
  if (variants.size() == 1 && !variants[0]->model().domain) {
    require_shapes(variants[0]->inputs(), shapes);
  }
  throw InputError(
      "the artifact was not compiled for {}, but for {}", to_string(shapes),
      join(variants, "; ", [](const auto& it) { return format::describe_inputs(it->model()); }));
}

std::vector<Tensor> borrow_buffers(const Signature& ports, const void* const* buffers) {
  std::vector<Tensor> tensors;
  for (const auto& [name, type] : ports) {
    const void* buffer = buffers != nullptr ? buffers[tensors.size()] : nullptr;
    if (buffer == nullptr && type.byte_count() > 0) {
      throw InputError("{} has no buffer", quote(name));
    }
    if (reinterpret_cast<uintptr_t>(buffer) % size_of(type.dtype) != 0) {
      throw InputError("the buffer of {} is not aligned to its elements", quote(name));
    }
    tensors.push_back(Tensor::borrow(type, buffer));
  }
  return tensors;
}

std::vector<Tensor> with_plain_bools(std::vector<Tensor> inputs) {
  for (Tensor& input : inputs) {
    if (input.dtype() == DType::boolean) input = Tensor::from_bytes(input.type(), input.bytes());
  }
  return inputs;
}

}  // namespace veritune::c
