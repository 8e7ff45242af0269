#include "import/onnx/open_tensor.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "reference/reference.h"

namespace veritune::onnx {
namespace {

constexpr int64_t finest_denominator = 1 << 10;

/// Nothing for a float that is no such fraction.
std::optional<Fraction> fraction_at(const OpenTensor& tensor, int64_t position) {
  if (tensor.open.contains(position)) return tensor.open.at(position);
  const Scalar element = tensor.numbers.element(position);
  if (element.dtype == DType::uint64 && element.as<double>() >= 0x1p62) return std::nullopt;
  if (!is_float(element.dtype)) return Fraction{element.as<int64_t>()};
  for (int64_t denominator = 1; denominator <= finest_denominator; denominator *= 2) {
    const double scaled = element.as<double>() * real(denominator);
    if (std::abs(scaled) <= max_elements && scaled == std::floor(scaled)) {
      return Fraction{static_cast<int64_t>(scaled), denominator};
    }
  }
  return std::nullopt;
}

/// Whether the dtype has this number. It asks, since the answer is no for some lengths.
bool is_exact_in(DType dtype, const Fraction& number) {
  if (number.denominator > finest_denominator || is_narrow(dtype)) return false;
  if (!number.numerator.is_open() && dtype == DType::int64) return true;
  const size_t digits = dtype == DType::float32 ? 24 : std::min<size_t>(8 * size_of(dtype) - 1, 50);
  const int64_t limit = int64_t{1} << digits;
  return number.numerator < limit + (is_float(dtype) ? 1 : 0) &&
         number.numerator > (kind_of(dtype) == 'u' ? -1 : -limit);
}

std::optional<Fraction> applied(ScalarOp op, const std::vector<Fraction>& operands, DType dtype) {
  const auto& [a, a_unit] = operands.front();
  const auto& [b, b_unit] = operands.back();
  const int64_t unit = std::max(a_unit, b_unit);
  const Extent left = a * (unit / a_unit);
  const Extent right = b * (unit / b_unit);
  switch (op) {
    case ScalarOp::add: return {{left + right, unit}};
    case ScalarOp::sub: return {{left - right, unit}};
    case ScalarOp::mul: return {{a * b, a_unit * b_unit}};
    case ScalarOp::neg: return {{-a, a_unit}};
    case ScalarOp::abs: return {{a < 0 ? -a : a, a_unit}};
    case ScalarOp::max: return {{std::max(left, right), unit}};
    case ScalarOp::min: return {{std::min(left, right), unit}};
    case ScalarOp::less: return {{left < right ? 1 : 0}};
    case ScalarOp::equal: return {{left == right ? 1 : 0}};
    case ScalarOp::floor: return {{floor_div(a, a_unit)}};
    case ScalarOp::select: return a != 0 ? operands[1] : operands[2];
    case ScalarOp::cast:
      if (dtype == DType::boolean) return {{a != 0 ? 1 : 0}};
      return is_float(dtype) ? operands.front() : Fraction{a / a_unit};
    case ScalarOp::rem: return b == 0 ? std::nullopt : std::optional(Fraction{left % right, unit});
    case ScalarOp::div:
      if (b == 0) return std::nullopt;
      if (!is_float(dtype)) return {{a / b}};
      if (const std::optional<Extent> whole = exact_quotient(left * finest_denominator, right)) {
        return {{*whole, finest_denominator}};
      }
      return std::nullopt;
    default: return std::nullopt;
  }
}

Fraction reduced(Fraction number) {
  while (number.denominator > 1 && exact_quotient(number.numerator, 2)) {
    number = {number.numerator / 2, number.denominator / 2};
  }
  return number;
}

void put(OpenTensor& tensor, int64_t position, const Fraction& number) {
  if (number.numerator.is_open()) {
    tensor.open[position] = number;
    return;
  }
  const DType dtype = tensor.numbers.dtype();
  const Tensor wide =
      is_float(dtype) ? Tensor::of<double>({}, {real(number.numerator) / real(number.denominator)})
                      : Tensor::of<int64_t>({}, {number.numerator});
  const Tensor own = reference::cast(wide, dtype);
  std::ranges::copy(own.bytes(), &tensor.numbers.bytes()[position * size_of(dtype)]);
}

/// The positions of a tensor of that shape, counted from `first`.
Tensor positions_in(const Shape& shape, int64_t first) {
  const Tensor positions({DType::int64, shape});
  std::iota(positions.elements<int64_t>().begin(), positions.elements<int64_t>().end(), first);
  return positions;
}

/// Moves the operands' positions as the node moves their elements. 0 stands for a fill.
void move_open_elements(Node node, std::span<const OpenTensor> operands, OpenTensor& result) {
  std::vector<Tensor> positions;
  std::map<int64_t, Fraction> open;
  int64_t first = 1;
  for (const OpenTensor& operand : operands) {
    for (const auto& [position, number] : operand.open) open[first + position] = number;
    positions.push_back(positions_in(operand.numbers.shape(), first));
    first += operand.numbers.size();
  }
  if (node.is<Gather>()) positions[1] = operands[1].pinned();
  if (auto* view = std::get_if<View>(&node.operation)) view->fill = 0;
  node.type.dtype = DType::int64;
  const Tensor moved = reference::evaluate_node(node, positions, reference::Mode::typed);
  for (int64_t i = 0; i < moved.size(); ++i) {
    const auto found = open.find(moved.elements<int64_t>()[i]);
    if (found != open.end()) result.open[i] = found->second;
  }
}

/// False if some element is beyond what fractions can say.
bool apply_to_open_elements(const Node& node, std::span<const OpenTensor> operands,
                            OpenTensor& result) {
  std::vector<Tensor> sources;
  for (const OpenTensor& operand : operands) {
    sources.push_back(reference::broadcast(positions_in(operand.numbers.shape(), 0), node.shape()));
  }
  for (int64_t i = 0; i < result.numbers.size(); ++i) {
    std::vector<Fraction> numbers;
    bool is_open = false;
    for (size_t j = 0; j < operands.size(); ++j) {
      const int64_t position = sources[j].elements<int64_t>()[i];
      is_open = is_open || operands[j].open.contains(position);
      if (const auto number = fraction_at(operands[j], position)) numbers.push_back(*number);
    }
    if (!is_open) continue;
    if (numbers.size() < operands.size()) return false;
    const auto number = applied(node.as<Elementwise>()->op, numbers, node.type.dtype);
    if (!number || !is_exact_in(node.type.dtype, reduced(*number))) return false;
    put(result, i, reduced(*number));
  }
  return true;
}

/// Of all the operand's integers, as a Reduce with one result takes them.
bool reduce_open_elements(const Graph& graph, const Node& node, const OpenTensor& operand,
                          OpenTensor& result) {
  const Extents axes = concatenate(node.shape(), reduced_extents(node));
  if (result.numbers.size() != 1 || is_float(node.type.dtype) ||
      !only_reshapes(access_of(graph, node, 0), operand.numbers.shape(), axes)) {
    return false;
  }
  std::optional<Fraction> total = fraction_at(operand, 0);
  for (int64_t i = 1; total && i < operand.numbers.size(); ++i) {
    const std::optional<Fraction> term = fraction_at(operand, i);
    if (!term || !is_exact_in(DType::int32, *term) || !is_exact_in(DType::int32, *total)) {
      return false;
    }
    total = applied(node.as<Reduce>()->combiner, {*total, *term}, node.type.dtype);
  }
  if (!total || !is_exact_in(node.type.dtype, *total)) return false;
  put(result, 0, *total);
  return true;
}

}  // namespace

OpenTensor OpenTensor::of(const TensorType& type, const Extents& elements) {
  OpenTensor tensor{Tensor::filled(type, 0)};
  for (int64_t i = 0; i < std::ssize(elements); ++i) put(tensor, i, {elements[i]});
  return tensor;
}

Tensor OpenTensor::pinned() const {
  if (!open.empty()) throw Undecided(Undecided::Question::value, open.begin()->second.numerator);
  return numbers;
}

Extents OpenTensor::extents() const {
  const Tensor wide = reference::cast(numbers, DType::int64);
  Extents all(wide.elements<int64_t>().begin(), wide.elements<int64_t>().end());
  for (const auto& [position, number] : open) all[position] = number.numerator;
  return all;
}

OpenTensor evaluate_open(const Graph& graph, const Node& node,
                         std::span<const OpenTensor> operands) {
  if (const auto* lengths = node.as<Lengths>()) return OpenTensor::of(node.type, lengths->values);
  std::vector<Tensor> numbers;
  for (const OpenTensor& operand : operands) numbers.push_back(operand.numbers);
  const Tensor plain = reference::evaluate_node(node, numbers, reference::Mode::typed);
  const auto open = std::ranges::find_if(operands, [](const auto& it) { return !it.open.empty(); });
  if (open == operands.end()) return {plain};
  OpenTensor result{Tensor::from_bytes(plain.type(), plain.bytes())};
  if (node.is<Reshape>() || node.is<View>() || node.is<Concat>() || node.is<Gather>()) {
    move_open_elements(node, operands, result);
  } else if (!(node.is<Elementwise>() && apply_to_open_elements(node, operands, result)) &&
             !(node.is<Reduce>() && reduce_open_elements(graph, node, *open, result))) {
    open->pinned();
  }
  return result;
}

}  // namespace veritune::onnx
