#include "tensor/signature.h"

#include <algorithm>

#include "support/text.h"
#include "tensor/seed.h"

namespace veritune {
namespace {

std::vector<std::string> names_of(const Signature& ports) {
  std::vector<std::string> names;
  for (const Port& port : without_seed(ports)) names.push_back(port.name);
  return names;
}

std::string listing(const std::vector<std::string>& names) {
  return names.empty() ? "the model has no inputs"
                       : "the model's inputs are " + join(names, ", ", quote);
}

void require_shape(const Signature& inputs, const std::string& name, const Shape& shape) {
  const auto port = std::ranges::find(inputs, name, &Port::name);
  if (port == inputs.end()) require_known_input(name, names_of(inputs));
  if (shape != port->type.shape) {
    throw InputError("input {} has shape {}, but the model takes {}", quote(name), to_string(shape),
                     to_string(port->type.shape));
  }
}

}  // namespace

std::string to_string(const InputShapes& shapes) {
  return join(shapes, " and ",
              [](const auto& it) { return quote(it.first) + " " + to_string(it.second); });
}

void require_known_input(const std::string& name, const std::vector<std::string>& known) {
  if (std::ranges::find(known, name) == known.end()) {
    throw InputError("unknown input {}; {}", quote(name), listing(known));
  }
}

void require_shapes(const Signature& inputs, const InputShapes& shapes) {
  for (const auto& [name, shape] : shapes) require_shape(inputs, name, shape);
}

Signature without_seed(Signature inputs) {
  std::erase_if(inputs, [](const Port& port) { return port.name == seed_input; });
  return inputs;
}

std::vector<Tensor> arrange(const Signature& inputs, const NamedTensors& given) {
  for (const auto& [name, tensor] : given) require_shape(inputs, name, tensor.shape());
  std::vector<Tensor> tensors;
  for (const auto& [name, type] : inputs) {
    const auto found = given.find(name);
    if (found == given.end() && name == seed_input) {
      tensors.push_back(seed_tensor());
      continue;
    }
    if (found == given.end()) {
      throw InputError("missing input {}; {}", quote(name), listing(names_of(inputs)));
    }
    if (found->second.dtype() != type.dtype) {
      throw InputError("input {} has dtype {}, but the model takes {}", quote(name),
                       name_of(found->second.dtype()), name_of(type.dtype));
    }
    tensors.push_back(found->second);
  }
  return tensors;
}

bool holds_facts(const TensorType& type) {
  constexpr int64_t most_facts = 32;
  return (type.dtype == DType::int64 || type.dtype == DType::int32) &&
         element_count(type.shape) <= most_facts;
}

Shape facts_of(const InputShapes& shapes, std::span<const Tensor> supplied) {
  Shape facts;
  for (const auto& [name, shape] : shapes) facts.insert(facts.end(), shape.begin(), shape.end());
  for (const Tensor& value : supplied) {
    for (int64_t i = 0; holds_facts(value.type()) && i < value.size(); ++i) {
      facts.push_back(value.element(i).as<int64_t>());
    }
  }
  return facts;
}

}  // namespace veritune
