#include "reference/reference.h"

#include <algorithm>
#include <array>
#include <map>

#include "graph/summation.h"
#include "graph/traits.h"
#include "reference/contraction.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "reference/lines.h"
#include "support/cancellation.h"
#include "support/overloaded.h"
#include "support/violation.h"
#include "tensor/storage.h"

namespace veritune::reference {
namespace {

Tensor join_along(size_t axis, std::span<const Tensor> operands, const Shape& shape) {
  Tensor result({operands.front().dtype(), shape});
  int64_t rows = 1;
  for (size_t outer = 0; outer < axis; ++outer) rows *= shape[outer];
  std::byte* next = result.bytes().data();
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& operand : operands) {
      const size_t length = operand.bytes().size() / rows;
      next = std::copy_n(operand.bytes().data() + row * length, length, next);
    }
  }
  return result;
}

/// The result, if it could be written over an operand, which is then emptied.
std::optional<Tensor> evaluate_in_place(const Node& node, std::vector<Tensor>& operands) {
  constexpr std::array plain{ScalarOp::add, ScalarOp::sub, ScalarOp::mul,
                             ScalarOp::max, ScalarOp::min, ScalarOp::neg,
                             ScalarOp::exp, ScalarOp::erf, ScalarOp::tanh};
  const auto* each = node.as<Elementwise>();
  if (each == nullptr || !is_float(node.type.dtype) || std::ranges::count(plain, each->op) == 0) {
    return std::nullopt;
  }
  for (Tensor& spare : operands) {
    if (spare.shape() != node.shape() || !spare.is_unshared()) continue;
    apply(each->op, operands, node.shape(), &spare);
    return std::exchange(spare, {});
  }
  return std::nullopt;
}

/// Evaluates just what `wanted` needs, and frees each tensor after its last use. A loop's body
/// runs many times, and keeps its constants from one time to the next.
class Evaluation {
 public:
  Evaluation(const Graph& graph, std::vector<ValueId> wanted, Mode mode, Interception intercept,
             std::map<ValueId, Tensor> given = {})
      : graph_(graph),
        wanted_(std::move(wanted)),
        mode_(mode),
        intercept_(std::move(intercept)),
        given_(std::move(given)) {
    for (std::vector<ValueId> pending = wanted_; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (cells_[value].uses++ > 0 || given_.contains(value)) continue;
      pending.insert(pending.end(), graph[value].operands.begin(), graph[value].operands.end());
    }
  }

  /// Of the outputs, and of every requirement.
  static Evaluation whole(const Graph& graph, Mode mode, const Interception& intercept,
                          InPlace in_place) {
    std::vector<ValueId> wanted = output_values(graph);
    for (ValueId value = 0; value < graph.size(); ++value) {
      if (graph[value].is<Require>()) wanted.push_back(value);
    }
    Evaluation evaluation(graph, wanted, mode, intercept);
    evaluation.in_place_ = in_place;
    return evaluation;
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs, bool keeps_constants = false) {
    keeps_constants_ = keeps_constants;
    for (size_t i = 0; i < inputs.size(); ++i) given_[graph_.inputs()[i]] = inputs[i];
    for (auto& [value, cell] : cells_) {
      cell.uses_left = cell.uses;
      if (!cell.tensor) evaluate(value, cell);
    }
    return take(wanted_, mode_);
  }

 private:
  struct Cell {
    int uses = 0;
    int uses_left = 0;
    std::optional<Tensor> tensor;
    std::optional<Tensor> held;   ///< a kept constant, as the mode holds it
    std::vector<Tensor> results;  ///< of a Repeat
  };

  void evaluate(ValueId value, Cell& cell) {
    const Node& node = graph_[value];
    const Mode mode = graph_.is_constant(value) ? Mode::typed : mode_;
    std::vector<Tensor> operands;
    Tensor result;
    if (const auto given = given_.find(value); given != given_.end()) {
      result = held_in(mode, given->second);
    } else if (const auto* part = node.as<Result>()) {
      result = cells_.at(node.operands[0]).results.at(part->position);
      take(node.operands, mode);
    } else if (node.is<Gather>()) {
      // Of a table, only what is gathered needs widening.
      operands = take(node.operands, Mode::typed);
      result = held_in(mode, evaluate_node(node, operands, mode));
    } else {
      operands = take(node.operands, mode);
      std::optional<Tensor> reused =
          in_place_ == InPlace::yes ? evaluate_in_place(node, operands) : std::nullopt;
      result = reused              ? std::move(*reused)
               : node.is<Repeat>() ? repeat(*node.as<Repeat>(), operands, mode, cell.results)
                                   : evaluate_node(node, operands, mode);
    }
    cell.tensor = intercept_ ? intercept_({graph_, value, operands, result}) : result;
  }

  Tensor repeat(const Repeat& loop, std::vector<Tensor> inputs, Mode mode,
                std::vector<Tensor>& results) const {
    Evaluation body = whole(*loop.body, mode, intercept_, in_place_);
    const Signature outputs = output_signature(*loop.body);
    results.assign(loop.states, {});
    for (size_t stack = loop.states; stack < outputs.size(); ++stack) {
      const TensorType& row = outputs[stack].type;
      results.push_back(
          held_in(mode, Tensor::filled({row.dtype, concatenate({loop.trips}, row.shape)}, 0)));
    }
    inputs.insert(inputs.begin(), Tensor::of<int64_t>({}, {0}));
    for (int64_t trip = 0; trip < loop.trips && (!loop.is_conditional || inputs[1].at(0) != 0);) {
      stop_if_cancelled();
      const std::vector<Tensor> next = body.run(inputs, true);
      std::copy_n(next.begin(), loop.states, inputs.begin() + 1);
      for (size_t stack = loop.states; stack < outputs.size(); ++stack) {
        const std::span<std::byte> row = next[stack].bytes();
        std::ranges::copy(row, results[stack].bytes().data() + trip * row.size());
      }
      inputs[0] = Tensor::of<int64_t>({}, {++trip});
    }
    std::copy_n(inputs.begin() + 1, loop.states, results.begin());
    return inputs[0];
  }

  std::vector<Tensor> take(const std::vector<ValueId>& values, Mode mode) {
    std::vector<Tensor> tensors;
    for (const ValueId value : values) {
      Cell& cell = cells_.at(value);
      if (!cell.tensor) throw InternalError("an operand was freed before its last use");
      if (keeps_constants_ && graph_.is_constant(value)) {
        if (mode == mode_ && !cell.held) cell.held = held_in(mode, *cell.tensor);
        tensors.push_back(mode == mode_ ? cell.held.value_or(Tensor()) : *cell.tensor);
        continue;
      }
      tensors.push_back(held_in(mode, *cell.tensor));
      if (--cell.uses_left == 0) cell = {cell.uses};
    }
    return tensors;
  }

  const Graph& graph_;
  std::vector<ValueId> wanted_;
  Mode mode_;
  Interception intercept_;
  std::map<ValueId, Tensor> given_;
  std::map<ValueId, Cell> cells_;
  InPlace in_place_ = InPlace::no;
  bool keeps_constants_ = false;
};

Tensor evaluate_elementwise(const Node& node, std::span<const Tensor> operands, Mode mode) {
  const ScalarOp op = node.as<Elementwise>()->op;
  const DType dtype = node.type.dtype;
  if (op == ScalarOp::cast) return held_in(mode, cast(operands[0], dtype));
  if (op != ScalarOp::bitcast) return apply(op, operands, node.shape());
  const bool is_held_wide = size_of(operands[0].dtype()) != size_of(dtype);
  return held_in(
      mode, (is_held_wide ? cast(operands[0], DType::float32) : operands[0]).reinterpreted(dtype));
}

/// As a product of plain numbers, of which the low nibbles come before all the high ones.
Tensor multiply_nibbles(const Node& node, const Tensor& left, const Tensor& bytes) {
  const Tensor nibbles({DType::float32, concatenate(Shape{2}, bytes.shape())});
  const std::span<const uint8_t> pairs = bytes.elements<const uint8_t>();
  const std::span<float> numbers = nibbles.elements<float>();
  std::ranges::transform(pairs, numbers.begin(),
                         [](int pair) { return static_cast<float>(pair & 15); });
  std::ranges::transform(pairs, numbers.begin() + bytes.size(),
                         [](int pair) { return static_cast<float>(pair >> 4); });
  Contraction product = *node.as<Contraction>();
  product.right.insert(product.right.begin(), Affine::variable(node.shape().size()));
  if (element_count(product.extents) > (1 << 24) / (128 * 15)) {
    return contract(product, cast(left, DType::int32), cast(nibbles, DType::int32), node.shape());
  }
  return cast(contract(product, cast(left, DType::float32), nibbles, node.shape(), Sums::exact),
              DType::int32);
}

bool rounds_each_step(Mode mode) {
  return mode == Mode::blocked || mode == Mode::drifting;
}

/// A float32 sum that is carried out in float64 needs no blocks.
Sums sums_for(const Node& node, Mode mode) {
  const bool adds_floats = accumulates(node) && combiner_of(node) == ScalarOp::add;
  const bool can_drift = mode == Mode::blocked || node.type.dtype == DType::float64;
  return adds_floats && can_drift && mode != Mode::drifting ? Sums::blocked : Sums::sequential;
}

}  // namespace

Tensor held_in(Mode mode, const Tensor& tensor) {
  // The 16-bit floats are only ever moved, so they lose nothing by staying as they are.
  const bool widens = mode == Mode::wide && tensor.dtype() == DType::float32;
  return widens ? cast(tensor, DType::float64) : tensor;
}

Tensor evaluate_node(const Node& node, std::span<const Tensor> operands, Mode mode) {
  stop_if_cancelled();
  if (node.is<Contraction>() && node.type.dtype == DType::int32 &&
      operands[1].dtype() == DType::uint8) {
    return multiply_nibbles(node, operands[0], operands[1]);
  }
  if (node.is<Contraction>() && size_of(operands[0].dtype()) < size_of(node.type.dtype)) {
    const auto widened = [&](const Tensor& it) { return held_in(mode, cast(it, node.type.dtype)); };
    return evaluate_node(node, std::array{widened(operands[0]), widened(operands[1])}, mode);
  }
  const Shape& shape = node.shape();
  const Sums sums = sums_for(node, mode);
  const auto accumulated = [&](const auto& combine) {
    if (rounds_each_step(mode) || operands[0].dtype() != DType::float32) {
      return combine(operands[0]);
    }
    return cast(combine(cast(operands[0], DType::float64)), DType::float32);
  };
  return match(
      node.operation, [&](const Constant& constant) { return held_in(mode, constant.value); },
      [&](const Elementwise&) { return evaluate_elementwise(node, operands, mode); },
      [&](const Reshape&) { return operands[0].reshaped(shape); },
      [&](const View& view) {
        const auto fill = Scalar::of(node.type.dtype, view.fill).as<double>();
        return gather(operands[0], view.access, shape, fill);
      },
      [&](const Concat& concat) { return join_along(concat.axis, operands, shape); },
      [&](const Reduce& reduction) {
        return accumulated(
            [&](const Tensor& terms) { return reduce(reduction, terms, shape, sums); });
      },
      [&](const Contraction& product) {
        return accumulated([&](const Tensor& left) {
          return contract(product, left, cast(operands[1], left.dtype()), shape, sums);
        });
      },
      [&](const Gather& it) { return gather_along(it.axis, operands[0], operands[1], shape); },
      [&](const Scatter& scatter) {
        if (mode == Mode::drifting || !is_long_scatter(node, operands[2].shape())) {
          return scatter_along(scatter, operands);
        }
        const std::array wide{cast(operands[0], DType::float64), operands[1],
                              cast(operands[2], DType::float64)};
        return cast(scatter_along(scatter, wide), operands[0].dtype());
      },
      [&](const Prefix& prefix) {
        return accumulated([&](const Tensor& terms) { return prefix_along(prefix, terms, sums); });
      },
      [&](const Sort& sort) { return sort_along(sort.axis, operands[0]); },
      [&](const Require& require) {
        require_no_violation(operands[0].element(0).as<int64_t>(), node.origin, require.message);
        return operands[0];
      },
      [](const auto&) -> Tensor { throw InternalError("this node needs its whole graph"); });
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, Mode mode,
                             const Interception& intercept, InPlace in_place) {
  ensure(inputs.size() == graph.inputs().size(), "every input is given");
  for (size_t position = 0; position < inputs.size(); ++position) {
    ensure(inputs[position].type() == graph[graph.inputs()[position]].type,
           "inputs have their declared types");
  }
  const Recycling recycling;
  std::vector<Tensor> results =
      Evaluation::whole(graph, mode, intercept, intercept ? in_place : InPlace::yes).run(inputs);
  results.resize(graph.outputs().size());
  return results;
}

int64_t step_allowance(const Graph& graph, std::span<const Tensor> inputs) {
  int64_t steps = 1'000'000;
  if (graphs_in(graph).size() == 1) return steps;
  evaluate(graph, inputs, Mode::typed, [&](const Evaluated& it) {
    steps += 2;
    return it.result;
  });
  return steps;
}

std::optional<std::vector<Tensor>> evaluate_within(int64_t most_steps, const Graph& graph,
                                                   std::span<const Tensor> inputs, Mode mode,
                                                   const Interception& intercept) {
  try {
    return evaluate(graph, inputs, mode, [&](const Evaluated& it) {
      if (&it.graph != &graph && --most_steps < 0) throw InputError("a loop does not end");
      return intercept(it);
    });
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Tensor evaluate_value(const Graph& graph, ValueId value, const std::map<ValueId, Tensor>& known) {
  return Evaluation(graph, {value}, Mode::typed, nullptr, known).run({}).front();
}

}  // namespace veritune::reference
