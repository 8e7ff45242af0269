// What a whole model should give, and how far from that rounding can take it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "runtime/format.h"

namespace veritune {

/// The wide reference's outputs, each with the distance that the model's own noise allows.
std::shared_ptr<format::AnswerT> reference_answer(const Graph& model,
                                                  const std::vector<Tensor>& inputs);

/// The L2 distance over the judged elements; infinite if they differ in a NaN or an infinity.
double distance_from(const format::ExpectedT& expected, std::span<const float> actual);

/// The L2 norm of the finite elements.
double norm_of(const format::ExpectedT& expected);

}  // namespace veritune
