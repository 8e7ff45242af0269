#include "runtime/format/stored_answer.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "support/statistics.h"
#include "tensor/seed.h"

namespace veritune {
namespace {

probe::Recipe integers_in(const format::Range& range, uint64_t seed) {
  // A recipe's integers leave out zero, which its background brings back.
  const bool has_zero = range.low() <= 0;
  const auto count = static_cast<float>(range.high() - range.low() + 1);
  return {seed, range.low(), std::max(range.high(), 1), 0, has_zero ? 1 - 1 / count : 1};
}

std::vector<Tensor> from_recipe(const Signature& inputs, const Ranges& ranges,
                                probe::Recipe floats) {
  std::vector<Tensor> tensors;
  for (const Port& port : inputs) {
    if (port.name == seed_input) {
      tensors.push_back(seed_tensor(floats.seed, floats.seed + 2));
      continue;
    }
    floats.seed += uint64_t{1} << 40;
    const probe::Recipe recipe =
        is_float(port.type.dtype) ? floats : integers_in(ranges.at(tensors.size()), floats.seed);
    const Tensor& tensor = tensors.emplace_back(port.type);
    probe::generate(recipe, tensor.dtype(), tensor.size(), probe::Packing::none(tensor.size()),
                    tensor.bytes());
  }
  return tensors;
}

}  // namespace

std::vector<Tensor> generated_inputs(const Signature& inputs, const Ranges& ranges) {
  return from_recipe(inputs, ranges, {1, -(1 << 22), 1 << 22, -21});
}

std::vector<Tensor> other_inputs(const Signature& inputs, const Ranges& ranges) {
  return from_recipe(inputs, ranges, {2, 1, 1 << 22, -20});
}

NamedTensors generated_inputs_by_name(const format::ModelT& model) {
  const Signature inputs = format::to_signature(model.inputs);
  NamedTensors named;
  for (const Tensor& tensor : generated_inputs(inputs, model.answer->ranges)) {
    named.emplace(inputs[named.size()].name, tensor);
  }
  named.erase(std::string(seed_input));
  return named;
}

Tensor values_of(const format::ExpectedT& expected, const TensorType& type) {
  ensure(std::ssize(expected.bytes) == type.byte_count(), "an output has the size of its answer");
  return Tensor::borrow(type, expected.bytes.data());
}

std::vector<double> gaps_between(const Tensor& first, const Tensor& second) {
  std::vector<double> gaps(first.size());
  with_number_type(first.dtype(), [&]<class Number>(Number) {
    std::ranges::transform(
        first.elements<Number>(), second.elements<Number>(), gaps.begin(), [](Number x, Number y) {
          const auto a = convert<double>(x);
          const auto b = convert<double>(y);
          if constexpr (std::is_integral_v<Number>) {
            return x == y ? 0 : std::max(std::abs(a - b), 1.0);
          }
          if (a == b || (std::isnan(a) && std::isnan(b))) return 0.0;
          return std::isnan(a - b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
        });
  });
  return gaps;
}

double distance_of(std::span<const double> gaps) {
  return std::ranges::any_of(gaps, [](double gap) { return std::isinf(gap); })
             ? std::numeric_limits<double>::infinity()
             : norm_of(gaps);
}

double distance_from(const format::ExpectedT& expected, const Tensor& actual) {
  std::vector<double> gaps = gaps_between(values_of(expected, actual.type()), actual);
  for (const int64_t position : expected.unjudged) gaps.at(position) = 0;
  return distance_of(gaps);
}

}  // namespace veritune
