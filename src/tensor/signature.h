// Matches what a caller gives with what a model takes. Every mismatch is an InputError.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace veritune {

/// An input or output of a model.
struct Port {
  std::string name;
  TensorType type;
};

using Signature = std::vector<Port>;

/// Shapes for inputs, by name. They fix symbolic dimensions, and must agree with fixed ones.
using InputShapes = std::map<std::string, Shape>;

void require_known_input(const std::string& name, const std::vector<std::string>& known);
void require_shapes(const Signature& inputs, const InputShapes& shapes);

/// Those that a caller gives: all but the seed of random numbers.
Signature without_seed(Signature inputs);

/// The given tensors, in the order of `inputs`. The seed, unless it is given, is 0.
std::vector<Tensor> arrange(const Signature& inputs, const NamedTensors& given);

}  // namespace veritune
