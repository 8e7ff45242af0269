#include "check/kernel/miniature.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace veritune {
namespace {

/// Most tiles have fewer than 17 rows, and so see other data in each. Indices have to be many more,
/// so that some are out of range on each side.
int64_t least_period_in(const Graph& graph) {
  const auto takes_indices = [](const Node& node) {
    return node.is<Gather>() || node.is<Scatter>();
  };
  return std::ranges::any_of(graph.nodes(), takes_indices) ? 127 : 17;
}

/// What a step along one axis of the result means for the whole kernel.
struct Translation {
  std::vector<Shape> steps;  ///< for each value, how far each of its axes moves
  int64_t before = 0;        ///< positions at the start that read padding
  int64_t after = 0;         ///< and at the end
};

/// Whether moving along these axes would change more than where the node's result lies.
bool depends_on_position(const Node& node, const Shape& step) {
  if (const std::optional<size_t> axis = scan_axis(node)) return step[*axis] != 0;
  return node.is<Constant>() && std::ranges::any_of(step, [](int64_t it) { return it != 0; });
}

/// Nothing if two readers of a value need it to move differently, as a Softmax's do along its rows.
std::optional<Translation> translation_along(const Kernel& kernel, size_t axis) {
  const Graph& graph = kernel.graph;
  const int64_t extent = kernel.shape()[axis];
  Translation found{std::vector<Shape>(graph.size())};
  // What the result's first position along the axis reads of each value.
  std::vector<std::vector<Interval>> boxes(graph.size());
  found.steps[kernel.result()].resize(kernel.shape().size());
  found.steps[kernel.result()][axis] = 1;
  boxes[kernel.result()] = ranges_of(kernel.shape());
  boxes[kernel.result()][axis] = {0, 0};
  for (ValueId value = graph.size(); value-- > 0;) {
    const Node& node = graph[value];
    Shape step = found.steps[value];
    if (step.size() != node.shape().size() || depends_on_position(node, step)) return std::nullopt;
    std::vector<Interval> box = boxes[value];
    for (size_t own = 0; own < step.size(); ++own) {
      if (step[own] == 0) continue;
      const int64_t last = floor_div(node.shape()[own] - 1 - box[own].high, step[own]);
      found.before = std::max<int64_t>(found.before, ceil_div(-box[own].low, step[own]));
      found.after = std::max(found.after, extent - 1 - last);
    }
    for (const Interval& terms : ranges_of(reduced_extents(node))) box.push_back(terms);
    step.resize(box.size());
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const ValueId operand = node.operands[position];
      const bool is_first = boxes[operand].empty();
      const Access access = access_of(graph, node, position);
      for (size_t own = 0; own < access.size(); ++own) {
        const int64_t moved = access[own].evaluate(step) - access[own].constant();
        const Interval read = access[own].bounds(box);
        if (is_first) {
          found.steps[operand].push_back(moved);
          boxes[operand].push_back(read);
        }
        if (moved < 0 || moved != found.steps[operand][own]) return std::nullopt;
        Interval& all = boxes[operand][own];
        all = {std::min(all.low, read.low), std::max(all.high, read.high)};
      }
    }
  }
  return found;
}

int64_t prime_from(int64_t number) {
  for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor == 0) return prime_from(number + 1);
  }
  return number;
}

/// Whether it moves an axis that repeats already.
bool clashes(const Translation& translation, const std::vector<probe::Periods>& periods) {
  for (ValueId value = 0; value < periods.size(); ++value) {
    for (size_t axis = 0; axis < periods[value].size(); ++axis) {
      if (translation.steps[value][axis] != 0 && periods[value][axis].repeats > 0) return true;
    }
  }
  return false;
}

Kernel with_small_extents(const Kernel& kernel, const std::vector<probe::Periods>& periods) {
  Kernel small{{}, kernel.weights, {}, kernel.is_reproducible};
  for (Node node : kernel.graph.nodes()) {
    std::ranges::transform(periods[small.graph.size()], node.type.shape.begin(),
                           &probe::PeriodicAxis::small_extent);
    small.graph.add(std::move(node));
  }
  small.graph.add_output("result", kernel.result());
  small.enclosing = small.shape();
  return small;
}

}  // namespace

std::optional<Miniature> miniature_of(const Kernel& kernel, double share, bool other) {
  const Graph& graph = kernel.graph;
  std::vector<probe::Periods> periods(graph.size());
  for (ValueId value = 0; value < graph.size(); ++value) {
    for (const int64_t extent : graph[value].shape()) periods[value].push_back({extent, extent});
  }
  const int64_t least_period = least_period_in(graph);
  double left = 1;
  for (size_t axis = 0; axis < kernel.shape().size() && left > 1.5 * share; ++axis) {
    const int64_t extent = kernel.shape()[axis];
    if (extent < 2 * least_period) continue;
    const std::optional<Translation> translation = translation_along(kernel, axis);
    if (!translation || clashes(*translation, periods)) continue;
    // The miniature has both margins, and between them more than one period, and at most two.
    const int64_t inside = extent - translation->before - translation->after - 1;
    const auto wanted = static_cast<int64_t>(real(inside) * share / left / 1.5);
    const int64_t first = prime_from(std::max(wanted, least_period));
    const int64_t second = prime_from(first + 1);
    if (inside < 2 * second) continue;
    left *= 1 - real((inside / first - 1) * first) / real(extent);

    const int64_t period = other ? second : first;
    const int64_t repeats = inside / period - 1;
    for (ValueId value = 0; value < graph.size(); ++value) {
      for (size_t own = 0; own < periods[value].size(); ++own) {
        const int64_t length = translation->steps[value][own] * period;
        if (length == 0) continue;
        const int64_t full = graph[value].shape()[own];
        // An argument is periodic from end to end.
        periods[value][own] =
            graph[value].is<Input>()
                ? probe::PeriodicAxis{full, full - repeats * length, 0, length, full / length}
                : probe::PeriodicAxis{full, full - repeats * length, translation->before, length,
                                      repeats};
      }
    }
  }
  if (left > 0.5) return std::nullopt;
  Miniature miniature{with_small_extents(kernel, periods), {}};
  for (const ValueId input : graph.inputs()) miniature.periods.push_back(periods[input]);
  miniature.periods.push_back(periods[kernel.result()]);
  return miniature;
}

}  // namespace veritune
