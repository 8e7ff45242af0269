#include "reference/reference.h"

#include <algorithm>
#include <map>

#include "reference/contraction.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "support/overloaded.h"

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

/// Evaluates just what `wanted` needs, and frees each tensor after its last use.
class Evaluation {
 public:
  Evaluation(const Graph& graph, const std::vector<ValueId>& wanted)
      : graph_(graph), wanted_(wanted) {
    for (std::vector<ValueId> pending = wanted; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (uses_left_[value]++ > 0) continue;
      pending.insert(pending.end(), graph[value].operands.begin(), graph[value].operands.end());
    }
  }

  bool needs(ValueId value) const { return uses_left_.contains(value); }

  std::vector<Tensor> run(std::map<ValueId, Tensor> inputs, Mode mode,
                          const Interception& intercept = nullptr) {
    known_ = std::move(inputs);
    for (const auto& [value, uses] : uses_left_) {
      const Node& node = graph_[value];
      if (!node.is<Input>()) known_[value] = evaluate_node(node, take(node.operands), mode);
      if (intercept) known_[value] = intercept(node, known_[value]);
    }
    return take(wanted_);
  }

 private:
  std::vector<Tensor> take(const std::vector<ValueId>& values) {
    std::vector<Tensor> tensors;
    for (const ValueId value : values) {
      tensors.push_back(known_.at(value));
      if (--uses_left_.at(value) == 0) known_.erase(value);
    }
    return tensors;
  }

  const Graph& graph_;
  std::vector<ValueId> wanted_;
  std::map<ValueId, int> uses_left_;
  std::map<ValueId, Tensor> known_;
};

}  // namespace

Tensor held_in(Mode mode, const Tensor& tensor) {
  return mode == Mode::wide && is_float(tensor.dtype()) ? cast(tensor, DType::float64) : tensor;
}

Tensor evaluate_node(const Node& node, std::span<const Tensor> operands, Mode mode) {
  const Shape& shape = node.shape();
  return match(
      node.operation,
      [](const Input&) -> Tensor { throw InternalError("an input cannot be evaluated"); },
      [&](const Constant& constant) { return held_in(mode, constant.value); },
      [&](const Elementwise& each) {
        if (each.function == Function::cast) {
          return held_in(mode, cast(operands[0], node.type.dtype));
        }
        return apply(each.function, operands, shape);
      },
      [&](const Reshape&) { return operands[0].reshaped(shape); },
      [&](const View& view) {
        const double fill = Tensor::filled({node.type.dtype, {}}, view.fill).at(0);
        return gather(operands[0], view.access, shape, fill);
      },
      [&](const Concat& concat) { return join_along(concat.axis, operands, shape); },
      [&](const Reduce& reduction) {
        if (mode == Mode::drifting) return reduce(reduction, operands[0], shape);
        return cast(reduce(reduction, cast(operands[0], DType::float64), shape),
                    operands[0].dtype());
      },
      [&](const Contraction& product) {
        return contract(product, operands[0], operands[1], shape, mode == Mode::drifting);
      });
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, Mode mode,
                             const Interception& intercept) {
  ensure(inputs.size() == graph.inputs().size(), "every input is given");
  std::map<ValueId, Tensor> given;
  for (size_t position = 0; position < inputs.size(); ++position) {
    const ValueId input = graph.inputs()[position];
    ensure(inputs[position].type() == graph[input].type, "inputs have their declared types");
    given[input] = held_in(mode, inputs[position]);
  }
  std::vector<ValueId> wanted;
  for (const Output& output : graph.outputs()) wanted.push_back(output.value);
  return Evaluation(graph, wanted).run(std::move(given), mode, intercept);
}

std::optional<Tensor> evaluate_constant(const Graph& graph, ValueId value) {
  Evaluation evaluation(graph, {value});
  for (const ValueId input : graph.inputs()) {
    if (evaluation.needs(input)) return std::nullopt;
  }
  return evaluation.run({}, Mode::typed).front();
}

}  // namespace veritune::reference
