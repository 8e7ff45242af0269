#include "schedule/stage.h"

#include <algorithm>
#include <bit>

#include "graph/summation.h"

namespace veritune {
namespace {

Read read_of(const Graph& graph, const Node& node, size_t operand, const Extents& axes) {
  const ValueId value = node.operands[operand];
  Access moving = identity_access(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].is(1)) moving[axis] = 0;
  }
  Read read{value, graph[value].type.dtype, graph[value].shape(),
            substitute(access_of(graph, node, operand), moving)};
  if (const auto* constant = graph[value].as<Constant>()) {
    read.constant = constant->value.element(0);
  }
  read.padded = !stays_inside(read.access, read.shape, ranges_of(axes));
  return read;
}

/// Window axes go outside, where one test of a border covers a whole inner loop.
std::vector<size_t> order_reduced_axes(const Stage& stage) {
  std::vector<size_t> order;
  for (size_t axis = stage.rank + (stage.has_nibbles ? 1 : 0); axis < stage.axes.size(); ++axis) {
    if (!stage.axes[axis].is(1)) order.push_back(axis);
  }
  std::ranges::stable_partition(order, [&](size_t axis) {
    return std::ranges::any_of(stage.terms[0].access, [&](const Affine& index) {
      return index.uses(axis) && index.terms().size() > 1;
    });
  });
  return order.empty() ? std::vector{stage.spare_axis()} : order;
}

/// A long row is worth vectors, and the widest of any target is a whole number of the others'. So
/// are two rows of a product, unless one is a weight, which packing can turn.
int fixed_partials(const Kernel& kernel, const Stage& stage) {
  constexpr int widest = 16;
  const size_t axis = stage.reduced.back();
  const auto is_row = [&](const Read& read) {
    return !read.constant && (stage.terms.size() == 1 || !kernel.is_weight(read.value)) &&
           flatten(read.access, dense_strides(read.shape)).coefficient(axis).is(1);
  };
  const bool is_long = stage.axes[axis].is_open() || stage.axes[axis] >= widest;
  return is_long && std::ranges::all_of(stage.terms, is_row) ? widest : 1;
}

bool suits_dots(const Stage& stage) {
  const size_t axis = stage.reduced.back();
  const Read& left = stage.terms[0];
  if (stage.axes[axis].is_open() || stage.axes[axis] % dot_terms != 0 || left.constant ||
      !uses(stage.terms[1].access, axis) ||
      !flatten(left.access, dense_strides(left.shape)).coefficient(axis).is(1)) {
    return false;
  }
  for (size_t dimension = 0; dimension < left.shape.size(); ++dimension) {
    const Affine& index = left.access[dimension];
    if (index.uses(axis) && !index.bounds(ranges_of(stage.axes)).within(left.shape[dimension])) {
      return false;
    }
  }
  return true;
}

void add_reduction(const Kernel& kernel, ValueId value, Stage& stage) {
  const Graph& graph = kernel.graph;
  const Node& node = graph[value];
  stage.reduction = value;
  stage.sum_dtype = node.type.dtype;
  stage.axes = concatenate(concatenate(node.shape(), reduced_extents(node)), {1});
  if (const auto* reduce = node.as<Reduce>()) stage.combiner = reduce->combiner;
  if (const Tensor* table = table_of(graph, node)) {
    stage.table = *table;
    stage.table_axis = access_of(graph, node, 1)[0].terms().at(0).variable;
  }
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  for (size_t operand = 0; operand < node.operands.size(); ++operand) {
    Read& read = stage.terms.emplace_back(read_of(graph, node, operand, stage.axes));
    read.skippable =
        node.is<Reduce>() || stage.table || kernel.is_weight(node.operands[1 - operand]);
    Extent reached = 1;
    for (size_t axis = 0; axis < stage.axes.size(); ++axis) {
      if (uses(read.access, axis)) reached *= stage.axes[axis];
    }
    read.packable = kernel.is_weight(read.value) && users[read.value].size() == 1 && !read.padded &&
                    !reached.is_open() && reached <= element_count(read.shape);
  }
  stage.has_bytes = is_byte_product(graph, node);
  stage.has_nibbles = has_nibble_factor(graph, node);
  stage.reduced = order_reduced_axes(stage);
  stage.suits_dots = stage.has_bytes && suits_dots(stage);
  if (node.sums() && is_float(node.type.dtype)) stage.block_length = block_length(node);
  if (kernel.is_reproducible) stage.partials = fixed_partials(kernel, stage);
}

void add_epilogue(const Graph& graph, const std::vector<ValueId>& stage_of, ValueId value,
                  Stage& stage) {
  const Node& node = graph[value];
  stage.epilogue.push_back(value);
  if (node.is<Gather>() && stage_of[node.operands[1]] == stage.result) stage.chases = true;
  for (size_t operand = 0; operand < node.operands.size(); ++operand) {
    const ValueId source = node.operands[operand];
    ensure(graph[source].is<Input>() || !(stage.scanned || (node.is<Gather>() && operand == 0)),
           "what is gathered from or scanned is an argument");
    if (stage_of[source] == stage.result || graph[source].is<Constant>()) continue;
    const bool walks_updates = node.is<Scatter>() && operand > 0;
    stage.others.push_back(read_of(graph, node, operand,
                                   walks_updates ? graph[node.operands[2]].shape() : stage.axes));
  }
}

void find_uncut_axes(Stage& stage, std::span<const Stage> earlier) {
  if (stage.scanned) stage.uncut.push_back(*stage.scanned);
  if (!stage.table) return;
  stage.uncut.push_back(stage.table_axis);
  const auto source = std::ranges::find(earlier, stage.terms[0].value, &Stage::result);
  if (source == earlier.end() || !source->table) return;
  const Affine& index = stage.terms[0].access[source->table_axis];
  for (size_t axis = 0; axis < stage.rank; ++axis) {
    if (index.uses(axis)) stage.uncut.push_back(axis);
  }
}

}  // namespace

int64_t Stage::reads_of(ValueId value) const {
  return std::ranges::count(terms, value, &Read::value) +
         std::ranges::count(others, value, &Read::value);
}

int64_t merge_passes(const Stage& sort) {
  const int64_t length = sort.axes[sort.scanned.value_or(sort.spare_axis())];
  return static_cast<int64_t>(std::bit_width(static_cast<uint64_t>((length - 1) / first_run)));
}

std::vector<Stage> stages_of(const Kernel& kernel) {
  const Graph& graph = kernel.graph;
  const std::vector<ValueId> stage_of = assign_stages(graph);
  std::vector<Stage> stages;
  for (ValueId result = 0; result < graph.size(); ++result) {
    if (stage_of[result] != result) continue;
    Stage& stage = stages.emplace_back();
    stage.result = result;
    stage.dtype = graph[result].type.dtype;
    stage.rank = graph[result].shape().size();
    stage.axes = concatenate(graph[result].shape(), {1});
    stage.reduced = {stage.spare_axis()};
    stage.scanned = scan_axis(graph[result]);
    if (stage.scanned) {
      const Extent pitch = dense_strides(graph[result].shape())[*stage.scanned];
      stage.has_vectors = !pitch.is(1) && !graph[result].is<Sort>();
    }
    for (ValueId value = 0; value <= result; ++value) {
      if (stage_of[value] != result) continue;
      if (size_of(graph[value].type.dtype) == 8) stage.words = 2;
      if (graph[value].reduces()) {
        add_reduction(kernel, value, stage);
      } else {
        add_epilogue(graph, stage_of, value, stage);
      }
    }
    find_uncut_axes(stage, stages);
  }
  return stages;
}

}  // namespace veritune
