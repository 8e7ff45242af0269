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

/// Such as `"a" [1, 3] and "b" [2]`.
std::string to_string(const InputShapes& shapes);

void require_known_input(const std::string& name, const std::vector<std::string>& known);
void require_shapes(const Signature& inputs, const InputShapes& shapes);

/// Those that a caller gives: all but the seed of random numbers.
Signature without_seed(Signature inputs);

/// The given tensors, in the order of `inputs`. The seed, unless it is given, is 0.
std::vector<Tensor> arrange(const Signature& inputs, const NamedTensors& given);

/// A run's facts, from which the lengths of an open model follow: the extents of its inputs, and
/// the elements of those values that earlier parts have asked for that are a few integers.
Shape facts_of(const InputShapes& shapes, std::span<const Tensor> supplied = {});
bool holds_facts(const TensorType& type);

}  // namespace veritune
