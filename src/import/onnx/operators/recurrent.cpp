// RNN, GRU and LSTM. Each direction projects all of its inputs at once, and is then one loop.
#include <cctype>
#include <span>

#include "graph/control.h"
#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/activations.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/products.h"

namespace veritune::onnx {
namespace {

using Activation = std::function<Value(Value)>;

/// Hands out an attribute's numbers in order, to the activations that take one.
class Parameters {
 public:
  Parameters(OnnxNode& node, const std::string& name)
      : numbers_(node.attribute<std::vector<float>>(name).value_or(std::vector<float>())) {}

  double next(std::optional<float> otherwise) {
    if (used_ < numbers_.size()) return numbers_[used_++];
    if (!otherwise) throw InputError("an activation lacks its alpha or its beta");
    return *otherwise;
  }

 private:
  std::vector<float> numbers_;
  size_t used_ = 0;
};

Activation activation_named(const std::string& given, Parameters& alphas, Parameters& betas) {
  std::string name;
  for (const unsigned char letter : given) name += static_cast<char>(std::tolower(letter));
  if (name == "relu") return [](Value x) { return max(x, 0); };
  if (name == "tanh") return [](Value x) { return tanh(x); };
  if (name == "sigmoid") return sigmoid;
  if (name == "softsign") return softsign;
  if (name == "softplus") return softplus;
  if (name == "elu") return [a = alphas.next(1)](Value x) { return elu(x, a); };
  if (name == "leakyrelu") return [a = alphas.next(0.01F)](Value x) { return leaky_relu(x, a); };
  if (name == "thresholdedrelu") {
    return [a = alphas.next(1)](Value x) { return where(less(x, a), 0, x); };
  }
  if (name == "affine") {
    return [a = alphas.next(1), b = betas.next(0)](Value x) { return x * a + b; };
  }
  if (name == "scaledtanh") {
    return [a = alphas.next({}), b = betas.next({})](Value x) { return tanh(x * b) * a; };
  }
  if (name == "hardsigmoid") {
    return [a = alphas.next(0.2F), b = betas.next(0.5F)](Value x) { return hard_sigmoid(x, a, b); };
  }
  throw InputError("{} is not an activation", quote(given));
}

/// Those of the first direction, and then those of the second. Each clips its argument.
std::vector<Activation> read_activations(OnnxNode& node, std::vector<std::string> defaults,
                                         int64_t directions) {
  const size_t count = defaults.size();
  for (size_t i = 0; directions == 2 && i < count; ++i) defaults.push_back(defaults[i]);
  const auto names = node.attribute<std::vector<std::string>>("activations").value_or(defaults);
  // RNN's own default names two, even for one direction.
  if (names.size() != defaults.size() && (count != 1 || names.size() != 2)) {
    throw InputError("it names {} activations, but needs {}", names.size(), defaults.size());
  }
  Parameters alphas(node, "activation_alpha");
  Parameters betas(node, "activation_beta");
  const std::optional<float> clip = node.attribute<float>("clip");
  if (clip && !(*clip >= 0)) throw InputError("clip is {}, but must not be negative", *clip);
  std::vector<Activation> activations;
  for (const std::string& name : names) {
    activations.emplace_back([clip, plain = activation_named(name, alphas, betas)](Value x) {
      return plain(clip ? min(max(x, -*clip), *clip) : x);
    });
  }
  return activations;
}

/// What one direction is made of. The gates lie side by side along the first axis of each tensor.
struct Layer {
  int64_t direction;
  int64_t hidden;
  Value recurrence;
  Value input_bias;
  Value recurrence_bias;
  std::span<const Activation> activations;

  Value gates(Value all, size_t axis, int64_t first, int64_t count = 1) const {
    return slice(all, axis, first * hidden, count * hidden);
  }
};

struct Cell {
  Value bias;  ///< what is added to the projected inputs
  /// From one time's projected input and the states, the next states. The first is the output.
  std::function<Values(Value input, const Values& states)> step;
};

struct CellKind {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  std::function<Cell(const Layer&)> cell;
};

/// x times the transposed weights.
Value project(Value x, Value weights) {
  return matmul(x, weights, false, true);
}

/// The last states, and then the outputs as [time, batch, hidden]. A sequence's padding leaves its
/// states alone, so a backward pass can start at the end of the longest.
Values run_direction(const Cell& cell, Value x, Value weights, const Values& first_states,
                     const std::optional<Value>& lengths, bool is_backward) {
  const Extent steps = x.shape()[0];
  const auto in_order = [&](Value all) {
    return is_backward ? slice(all, 0, steps - 1, steps, -1) : all;
  };
  const Value inputs = project(in_order(x), weights) + cell.bias;
  Values results = repeat(*x.builder, steps, first_states, [&](Value trip, const Values& states) {
    Values next = cell.step(row_of(inputs, trip), states);
    next.push_back(next.front());
    if (!lengths) return next;
    const Value time = is_backward ? steps - 1 - trip : trip;
    const Value is_inside = less(cast(time, DType::int32), *lengths);
    for (size_t i = 0; i < states.size(); ++i) next[i] = select(is_inside, next[i], states[i]);
    next.back() = where(is_inside, next.back(), 0);
    return next;
  });
  results.back() = in_order(results.back());
  return results;
}

/// As a column.
std::optional<Value> read_lengths(OnnxNode& node, Extent steps, Extent batch) {
  const std::optional<Value> lengths = node.optional_input(4);
  if (!lengths) return std::nullopt;
  expect_dtype(*lengths, DType::int32);
  expect_shape(*lengths, {batch});
  const Value is_not_negative = less(-1, *lengths);
  require_all(is_not_negative & less(*lengths, steps + 1), *lengths,
              fmt::format("a sequence's length is {{}}, but must be from 0 to {}",
                          steps.is_open() ? "the number of steps" : to_string(steps)));
  return reshape(*lengths, {batch, 1});
}

Value input_or_zeros(OnnxNode& node, size_t position, const Extents& shape) {
  const DType dtype = node.input(0).dtype();
  const std::optional<Value> given = node.optional_input(position);
  if (!given) return full(node.builder(), {dtype, shape}, 0);
  expect_dtype(*given, dtype);
  expect_shape(*given, shape);
  return *given;
}

Value stack_directions(const std::vector<Values>& passes, size_t result, size_t axis) {
  Values parts;
  for (const Values& pass : passes) parts.push_back(unsqueeze(pass[result], axis));
  return parts.size() == 1 ? parts.front() : concat(parts, axis);
}

Values recur(OnnxNode& node, const CellKind& kind) {
  const std::string order = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = order == "bidirectional" ? 2 : 1;
  const size_t layout = node.opset() >= 14 && node.flag("layout") ? 1 : 0;
  const Value x = move_axis(expect_rank(expect_floats(node.input(0)), 3, 3), layout, 0);
  const Extent batch = x.shape()[1];
  const int64_t hidden = node.integer("hidden_size", expect_rank(node.input(2), 3, 3).shape()[2]);
  require_in_range("hidden_size", {hidden}, 0);
  const int64_t width = kind.gates * hidden;
  expect_shape(node.input(1), {directions, width, x.shape()[2]});
  expect_shape(node.input(2), {directions, width, hidden});
  const Value biases = input_or_zeros(node, 3, {directions, 2 * width});
  const std::optional<Value> lengths = read_lengths(node, x.shape()[0], batch);
  const std::vector<Activation> activations = read_activations(node, kind.activations, directions);
  Extents state_shape{directions, batch, hidden};
  std::swap(state_shape[0], state_shape[layout]);

  std::vector<Values> passes;
  for (int64_t direction = 0; direction < directions; ++direction) {
    Values states;
    for (size_t i = 0; i < kind.states; ++i) {
      states.push_back(pick(input_or_zeros(node, 5 + i, state_shape), layout, direction));
    }
    const Value bias = pick(biases, 0, direction);
    const Cell cell =
        kind.cell({direction, hidden, pick(node.input(2), 0, direction), slice(bias, 0, 0, width),
                   slice(bias, 0, width, width),
                   std::span(activations).subspan(direction * kind.activations.size())});
    passes.push_back(run_direction(cell, x, pick(node.input(1), 0, direction), states, lengths,
                                   direction == 1 || order == "reverse"));
  }
  Values results{move_axis(stack_directions(passes, kind.states, 1), 2, layout == 1 ? 0 : 2)};
  for (size_t i = 0; i < kind.states; ++i) results.push_back(stack_directions(passes, i, layout));
  return results;
}

Cell plain_cell(const Layer& layer) {
  return {layer.input_bias + layer.recurrence_bias, [layer](Value input, const Values& states) {
            return Values{layer.activations[0](project(states[0], layer.recurrence) + input)};
          }};
}

Cell gated_cell(const Layer& layer, bool resets_late) {
  const auto step = [=](Value input, const Values& states) {
    const Value before = states[0];
    const auto recurred = [&](Value state, int64_t first, int64_t count) {
      const Value product = project(state, layer.gates(layer.recurrence, 0, first, count));
      return product + layer.gates(layer.recurrence_bias, 0, first, count);
    };
    const Value gate_inputs = layer.gates(input, 1, 0, 2);
    const Value gates = layer.activations[0](recurred(before, 0, 2) + gate_inputs);
    const Value reset = layer.gates(gates, 1, 1);
    const Value past =
        resets_late ? recurred(before, 2, 1) * reset : recurred(reset * before, 2, 1);
    const Value candidate = layer.activations[1](layer.gates(input, 1, 2) + past);
    const Value update = layer.gates(gates, 1, 0);
    const Value kept = update * before;
    return Values{(1 - update) * candidate + kept};
  };
  return {layer.input_bias, step};
}

Cell memory_cell(const Layer& layer, const std::optional<Value>& peepholes, bool couples_gates) {
  const auto step = [=](Value input, const Values& states) {
    const Value sums = project(states[0], layer.recurrence) + input;
    const auto gate = [&](int64_t position, Value memory) {
      const Value sum = layer.gates(sums, 1, position);
      return layer.activations[0](peepholes ? sum + layer.gates(*peepholes, 0, position) * memory
                                            : sum);
    };
    const Value admitted = gate(0, states[1]);
    const Value kept = (couples_gates ? 1 - admitted : gate(2, states[1])) * states[1];
    const Value memory = layer.activations[1](layer.gates(sums, 1, 3)) * admitted + kept;
    const Value shown = gate(1, memory);
    return Values{shown * layer.activations[2](memory), memory};
  };
  return {layer.input_bias + layer.recurrence_bias, step};
}

Values rnn(OnnxNode& node) {
  return recur(node, {1, 1, {"Tanh"}, plain_cell});
}

Values gru(OnnxNode& node) {
  const bool resets_late = node.integer("linear_before_reset", 0) != 0;
  const auto cell = [&](const Layer& layer) { return gated_cell(layer, resets_late); };
  return recur(node, {3, 1, {"Sigmoid", "Tanh"}, cell});
}

Values lstm(OnnxNode& node) {
  const auto cell = [&](const Layer& layer) {
    std::optional<Value> peepholes = node.optional_input(7);
    if (peepholes) {
      expect_shape(*peepholes, {node.input(1).shape()[0], 3 * layer.hidden});
      peepholes = pick(*peepholes, 0, layer.direction);
    }
    return memory_cell(layer, peepholes, node.flag("input_forget"));
  };
  return recur(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, cell});
}

}  // namespace

OperatorTable recurrent_operators() {
  constexpr std::string_view padding =
      "Past a sequence's length, `Y` is zero and the state stays as it is, even for a length of 0.";
  return {
      {"GRU", {in_float32(gru), padding}},
      {"LSTM",
       {in_float32(lstm),
        "Padding is as in GRU. `clip` bounds the argument of all three activations. With "
        "`input_forget`, the forget gate is 1 minus the input gate."}},
      {"RNN", {in_float32(rnn), padding}},
  };
}

}  // namespace veritune::onnx
