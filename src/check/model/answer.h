// What a whole model should give, and how far from that rounding can take it.
#pragma once

#include <memory>
#include <vector>

#include "graph/graph.h"
#include "runtime/format/stored_answer.h"

namespace veritune {

/// The wide reference's outputs, each with the distance that the model's own noise allows. Throws
/// InputError if the model does not take these inputs.
std::shared_ptr<format::AnswerT> reference_answer(const Graph& model,
                                                  const std::vector<Tensor>& inputs);

/// The same for the first generated inputs that the model takes, or else a refusal.
std::shared_ptr<format::AnswerT> reference_answer(const Graph& whole);

/// The L2 norm of the elements that are finite and judged, in an output of that type.
double norm_of(const format::ExpectedT& expected, const TensorType& type);

}  // namespace veritune
