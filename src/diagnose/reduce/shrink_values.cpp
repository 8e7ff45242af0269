#include <algorithm>

#include "diagnose/oracle/rounding.h"
#include "diagnose/oracle/tolerance.h"
#include "diagnose/reduce/shrink.h"
#include "reference/elementwise.h"

namespace veritune::diagnose {
namespace {

Tensor all_ones(const Tensor& tensor) {
  return Tensor::filled(tensor.type(), 1);
}

/// To multiples of a power of two, of which a typical element has about `steps`.
Tensor rounded_to_steps(const Tensor& tensor, double steps) {
  if (!is_float(tensor.dtype())) return tensor;
  const Tensor wide = reference::cast(tensor, DType::float64);
  const double typical =
      norm_of(wide.elements<double>()) / std::sqrt(static_cast<double>(tensor.size()));
  if (!(typical / steps > 0)) return tensor;
  const double step = std::ldexp(1.0, std::ilogb(typical / steps));
  return reference::cast(mapped(wide, [&](double x) { return std::nearbyint(x / step) * step; }),
                         tensor.dtype());
}

using Simplification = std::function<Tensor(const Tensor&)>;

/// Integer weights are shapes, axes and indices, and stay.
bool simplify_tensors(FaultReducer& reducer, const std::set<std::string>& names,
                      const Simplification& simplify) {
  Submodel candidate = reducer.best();
  bool has_changed = false;
  for (NamedTensors* tensors : {&candidate.inputs, &candidate.weights}) {
    for (auto& [name, tensor] : *tensors) {
      if (!names.contains(name) || (tensors == &candidate.weights && !is_float(tensor.dtype()))) {
        continue;
      }
      const Tensor before = std::exchange(tensor, simplify(tensor));
      has_changed = has_changed || !std::ranges::equal(before.bytes(), tensor.bytes());
    }
  }
  return !has_changed || reducer.attempt(candidate);
}

}  // namespace

void shrink_values(FaultReducer& reducer) {
  std::set<std::string> open;
  for (const NamedTensors* tensors : {&reducer.best().inputs, &reducer.best().weights}) {
    for (const auto& [name, tensor] : *tensors) open.insert(name);
  }
  const std::array<Simplification, 3> simplifications{
      all_ones, [](const Tensor& it) { return rounded_to_steps(it, 2); },
      [](const Tensor& it) { return rounded_to_steps(it, 64); }};
  for (const Simplification& simplify : simplifications) {
    if (simplify_tensors(reducer, open, simplify)) return;
    std::erase_if(
        open, [&](const std::string& name) { return simplify_tensors(reducer, {name}, simplify); });
  }
}

}  // namespace veritune::diagnose
