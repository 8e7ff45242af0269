#include "check/model/noise.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "check/model/limited_runs.h"
#include "graph/traits.h"

namespace veritune {
namespace {

/// Each element moves by `ulps` of its own size, up or down. A floor adds the mean size to that.
template <class Number>
Tensor moved(const Tensor& tensor, double ulps, bool has_floor, std::mt19937_64& random) {
  const std::span<Number> elements = tensor.elements<Number>();
  double floor = 0;
  if (has_floor) {
    for (const Number x : elements) floor += std::isfinite(x) ? std::abs(x) : 0;
    floor /= static_cast<double>(elements.size());
  }
  const double step = ulps * std::numeric_limits<Number>::epsilon();
  Tensor result = tensor.is_unshared() ? tensor : Tensor(tensor.type());
  const std::span<Number> results = result.elements<Number>();
  uint64_t coins = 0;
  for (size_t i = 0; i < elements.size(); ++i, coins /= 2) {
    if (i % 64 == 0) coins = random();
    const Number x = elements[i];
    const double change = (std::abs(x) + floor) * step * (2 * static_cast<int>(coins % 2) - 1);
    results[i] = std::isfinite(x) ? static_cast<Number>(x + change) : x;
  }
  return result;
}

double work_of(const Graph& graph) {
  double work = 0;
  for (const Node& node : graph.nodes()) {
    work += 1e4 + static_cast<double>(element_count(node.shape()) *
                                      (element_count(reduced_extents(node)) + 32));
    if (const auto* loop = node.as<Repeat>()) {
      work += work_of(*loop->body) *
              static_cast<double>(std::min<int64_t>(loop->trips, most_open_trips));
    }
  }
  return work;
}

Tensor disturbed(const reference::Evaluated& it, double ulps, bool has_floor,
                 std::mt19937_64& random) {
  if (it.graph.is_constant(it.value)) return it.result;
  if (it.result.dtype() == DType::float32) return moved<float>(it.result, ulps, has_floor, random);
  if (it.result.dtype() == DType::float64) return moved<double>(it.result, ulps, has_floor, random);
  return it.result;
}

}  // namespace

reference::Interception jitter(const Graph& model, size_t seed) {
  return
      [&model, random = std::make_shared<std::mt19937_64>(seed)](const reference::Evaluated& it) {
        const bool moves = is_inexact(it.node()) || (it.node().is<Input>() && &it.graph == &model);
        return moves ? disturbed(it, 1, false, *random) : it.result;
      };
}

reference::Interception shake(size_t seed) {
  const double ulps = seed % 2 == 0 ? shake_ulps : -shake_ulps;
  return [ulps, random = std::make_shared<std::mt19937_64>(1000 + seed / 2)](
             const reference::Evaluated& it) {
    // A sum that cancels has the error of its terms, which the other sums' size stands for.
    return is_inexact(it.node()) ? disturbed(it, ulps, it.node().sums(), *random) : it.result;
  };
}

std::vector<bool> noisy_values(const Graph& model) {
  std::vector<bool> is_noisy;
  for (const Node& node : model.nodes()) {
    const bool reads_noise =
        std::ranges::any_of(node.operands, [&](ValueId it) { return is_noisy[it]; });
    const bool is_arithmetic =
        node.applies(ScalarOp::add) || node.applies(ScalarOp::sub) || node.applies(ScalarOp::mul);
    const bool rounds = is_inexact(node) || (is_arithmetic && is_float(node.type.dtype));
    is_noisy.push_back(!model.is_constant(is_noisy.size()) &&
                       (reads_noise || rounds || node.is<Repeat>()));
  }
  return is_noisy;
}

bool can_jump(const Graph& model) {
  const std::vector<bool> is_noisy = noisy_values(model);
  for (const Graph* graph : graphs_in(model)) {
    for (ValueId value = 0; value < graph->size(); ++value) {
      if (is_discontinuous(*graph, (*graph)[value]) && (graph != &model || is_noisy[value])) {
        return true;
      }
    }
  }
  return false;
}

bool is_cheap_to_evaluate(const Graph& model) {
  return work_of(model) < 2e8;
}

}  // namespace veritune
