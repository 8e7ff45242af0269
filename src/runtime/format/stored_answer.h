// The inputs on which a whole model is checked, and the distance from its answer to them. Artifacts
// store that answer, so the inputs belong to the format.
#pragma once

#include <span>
#include <vector>

#include "runtime/format/format.h"

namespace veritune {

/// For each input, what it is drawn from if it holds integers.
using Ranges = std::vector<format::Range>;

std::vector<Tensor> generated_inputs(const Signature& inputs, const Ranges& ranges);
NamedTensors generated_inputs_by_name(const format::ModelT& model);

/// Unlike the first, to see whether the outputs depend on them at all.
std::vector<Tensor> other_inputs(const Signature& inputs, const Ranges& ranges);

/// As a tensor that lives as long as `expected`.
Tensor values_of(const format::ExpectedT& expected, const TensorType& type);

/// For each element: 0 if they are the same, and infinite if they differ in a NaN or an infinity.
std::vector<double> gaps_between(const Tensor& first, const Tensor& second);

/// Their L2 norm, which is infinite if one of them is.
double distance_of(std::span<const double> gaps);

/// The same of the gaps at the judged elements.
double distance_from(const format::ExpectedT& expected, const Tensor& actual);

}  // namespace veritune
