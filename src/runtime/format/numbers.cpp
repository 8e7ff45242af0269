#include "runtime/format/numbers.h"

#include <algorithm>
#include <utility>

#include "support/arithmetic.h"
#include "support/text.h"
#include "tensor/seed.h"

namespace veritune::format {
namespace {

InputShapes stored_shapes(const ModelT& model) {
  InputShapes shapes;
  for (const auto& [name, type] : without_seed(to_signature(model.inputs))) {
    shapes[name] = type.shape;
  }
  return shapes;
}

/// A fact's values, which rise with each of the lengths. Equal facts get a name.
std::string describe_fact(const DomainT& domain, size_t fact) {
  Shape lows(domain.facts.size());
  Shape highs = lows;
  int64_t step = 1;
  for (const Unknown& unknown : domain.unknowns) {
    lows.at(unknown.fact()) = unknown.low();
    highs.at(unknown.fact()) = unknown.high();
    if (std::cmp_equal(unknown.fact(), fact)) step = unknown.step();
  }
  const int64_t low = Numbers(domain.formulas, lows)(domain.facts.at(fact));
  const int64_t high = Numbers(domain.formulas, highs)(domain.facts.at(fact));
  if (low == high) return std::to_string(low);
  const int64_t formula = domain.facts[fact];
  const auto first = std::ranges::find(domain.facts, formula) - domain.facts.begin();
  if (std::cmp_less(first, fact)) return fmt::format("n{}", first);
  const bool is_free = std::ranges::any_of(domain.unknowns, [&](const Unknown& unknown) {
    return domain.facts.at(unknown.fact()) == formula;
  });
  return fmt::format(
      "{}{}..{}{}{}",
      std::ranges::count(domain.facts, formula) > 1 ? fmt::format("n{} = ", fact) : "", low, high,
      step == 1 ? "" : fmt::format(" in steps of {}", step), is_free ? "" : " as the others imply");
}

}  // namespace

Numbers::Numbers(std::span<const Formula> formulas, std::span<const int64_t> lengths) {
  values_.reserve(formulas.size());
  for (const Formula& formula : formulas) {
    const int64_t left = (*this)(formula.left());
    const int64_t right = (*this)(formula.right());
    int64_t value = std::max(left, right);
    bool overflows = false;
    switch (formula.arithmetic()) {
      case Arithmetic::length:
        ensure(left >= 0 && left < std::ssize(lengths), "a run has all of its lengths");
        value = lengths[left];
        break;
      case Arithmetic::add: overflows = __builtin_add_overflow(left, right, &value); break;
      case Arithmetic::subtract: overflows = __builtin_sub_overflow(left, right, &value); break;
      case Arithmetic::multiply: overflows = __builtin_mul_overflow(left, right, &value); break;
      case Arithmetic::divide:
        ensure(right > 0, "a divisor is positive");
        value = floor_div(left, right);
        break;
      case Arithmetic::maximum: break;
    }
    if (overflows) {
      throw UnsupportedError("these shapes lead to a tensor of more than {} elements",
                             max_elements);
    }
    values_.push_back(value);
  }
}

Shape Numbers::operator()(const Shape& stored) const {
  Shape values = stored;
  for (int64_t& value : values) value = (*this)(value);
  return values;
}

std::vector<int32_t> parameters_of(const CodeT& code, std::span<const int64_t> lengths) {
  std::vector<int32_t> parameters{0};
  for (const int64_t value : Numbers(code.formulas, lengths)(code.parameters)) {
    if (!std::in_range<int32_t>(value)) {
      throw UnsupportedError("these shapes lead to indices that are too large for an accelerator");
    }
    parameters.push_back(static_cast<int32_t>(value));
  }
  return parameters;
}

Signature to_signature(const std::vector<std::shared_ptr<PortT>>& ports, const Numbers& numbers) {
  Signature signature = to_signature(ports);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i]->extents.empty()) signature[i].type.shape = numbers(ports[i]->extents);
  }
  return signature;
}

std::optional<Shape> lengths_for(const DomainT& domain, std::span<const int64_t> facts) {
  if (facts.size() != domain.facts.size()) return std::nullopt;
  Shape lengths(facts.size());
  for (const Unknown& unknown : domain.unknowns) {
    int64_t& length = lengths.at(unknown.fact());
    ensure(unknown.step() > 0, "a length rises with its fact");
    length = (std::clamp<int64_t>(facts[unknown.fact()], 0, 2 * max_elements) - unknown.offset()) /
             unknown.step();
    if (length < unknown.low() || length > unknown.high()) return std::nullopt;
  }
  const bool fits = std::ranges::equal(Numbers(domain.formulas, lengths)(domain.facts), facts);
  return fits ? std::optional(lengths) : std::nullopt;
}

std::optional<Shape> lengths_for(const ModelT& model, const InputShapes& shapes) {
  size_t count = 0;
  for (const auto& port : model.inputs) {
    if (port->name == seed_input) continue;
    const auto given = shapes.find(port->name);
    if (given == shapes.end() || given->second.size() != port->shape.size() ||
        (!model.domain && given->second != port->shape)) {
      return std::nullopt;
    }
    ++count;
  }
  if (count != shapes.size()) return std::nullopt;
  return model.domain ? lengths_for(*model.domain, facts_of(shapes)) : Shape();
}

std::string describe_inputs(const ModelT& model) {
  size_t fact = 0;
  return join(stored_shapes(model), " and ", [&](const auto& input) {
    const auto describe = [&](int64_t extent) {
      return model.domain ? describe_fact(*model.domain, fact++) : std::to_string(extent);
    };
    return fmt::format("{} [{}]", quote(input.first), join(input.second, ", ", describe));
  });
}

}  // namespace veritune::format
