#include "schedule/stage.h"

#include <algorithm>

namespace veritune {
namespace {

Read read_of(const Graph& graph, const Node& node, size_t operand, const Shape& axes) {
  const ValueId value = node.operands[operand];
  Access moving = identity_access(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] == 1) moving[axis] = 0;
  }
  Read read{value, graph[value].shape(), substitute(access_of(graph, node, operand), moving)};
  read.padded = !stays_inside(read.access, read.shape, ranges_of(axes));
  return read;
}

/// Window axes go outside, where one test of a border covers a whole inner loop.
std::vector<size_t> order_reduced_axes(const Stage& stage) {
  std::vector<size_t> order;
  for (size_t axis = stage.rank; axis < stage.axes.size(); ++axis) {
    if (stage.axes[axis] > 1) order.push_back(axis);
  }
  std::ranges::stable_partition(order, [&](size_t axis) {
    return std::ranges::any_of(stage.terms[0].access, [&](const Affine& index) {
      return index.uses(axis) && index.terms().size() > 1;
    });
  });
  return order.empty() ? std::vector{stage.spare_axis()} : order;
}

void add_reduction(const Kernel& kernel, ValueId value, Stage& stage) {
  const Graph& graph = kernel.graph;
  const Node& node = graph[value];
  stage.reduction = value;
  stage.axes = concatenate(concatenate(node.shape(), reduced_extents(node)), {1});
  if (const auto* reduce = node.as<Reduce>()) stage.combiner = reduce->combiner;
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  for (size_t operand = 0; operand < node.operands.size(); ++operand) {
    Read& read = stage.terms.emplace_back(read_of(graph, node, operand, stage.axes));
    read.skippable = node.is<Reduce>() || kernel.is_weight(node.operands[1 - operand]);
    int64_t reached = 1;
    for (size_t axis = 0; axis < stage.axes.size(); ++axis) {
      if (uses(read.access, axis)) reached *= stage.axes[axis];
    }
    read.packable = kernel.is_weight(read.value) && users[read.value].size() == 1 && !read.padded &&
                    reached <= element_count(read.shape);
  }
  stage.reduced = order_reduced_axes(stage);
}

}  // namespace

std::vector<Stage> stages_of(const Kernel& kernel) {
  const Graph& graph = kernel.graph;
  const std::vector<ValueId> stage_of = assign_stages(graph);
  std::vector<Stage> stages;
  for (ValueId result = 0; result < graph.size(); ++result) {
    if (stage_of[result] != result) continue;
    Stage& stage = stages.emplace_back();
    stage.result = result;
    stage.rank = graph[result].shape().size();
    stage.axes = concatenate(graph[result].shape(), {1});
    stage.reduced = {stage.spare_axis()};
    for (ValueId value = 0; value <= result; ++value) {
      const Node& node = graph[value];
      if (stage_of[value] != result) continue;
      if (node.reduces()) {
        add_reduction(kernel, value, stage);
        continue;
      }
      stage.epilogue.push_back(value);
      for (size_t operand = 0; operand < node.operands.size(); ++operand) {
        const ValueId source = node.operands[operand];
        if (stage_of[source] == result || graph[source].is<Constant>()) continue;
        stage.others.push_back(read_of(graph, node, operand, stage.axes));
      }
    }
  }
  return stages;
}

}  // namespace veritune
