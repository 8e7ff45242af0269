#include "graph/kernel/kernel.h"

#include <algorithm>
#include <cmath>

#include "graph/lengths.h"
#include "graph/text/text.h"
#include "support/hash.h"
#include "support/text.h"

namespace veritune {
namespace {

/// In nodes. It keeps the time to compile a long chain linear, and a kernel's arguments few.
constexpr size_t largest_stage = 48;

bool is_computed(const Node& node) {
  return node.is<Elementwise>() || node.is<View>() || node.is<Gather>() || node.reduces() ||
         scan_axis(node);
}

/// Where two products meet, one has to be stored, and its codes take the least room.
bool quantizes(const Graph& graph, const Node& node) {
  return node.applies(ScalarOp::cast) && is_integer(node.type.dtype) &&
         size_of(node.type.dtype) == 1 && is_float(graph[node.operands[0]].type.dtype);
}

/// The share of an index's values that fall inside `extent`.
double share_inside(const Affine& index, int64_t extent, const Shape& axes) {
  if (index.bounds(ranges_of(axes)).within(extent)) return 1;
  Shape used(axes.size(), 1);
  for (const Affine::Term& term : index.terms()) used[term.variable] = axes[term.variable];
  int64_t inside = 0;
  Shape position(axes.size());
  do {
    const int64_t at = index.evaluate(position);
    inside += at >= 0 && at < extent ? 1 : 0;
  } while (advance(position, used));
  return static_cast<double>(inside) / static_cast<double>(element_count(used));
}

/// The extents of the reduced axes that slide along an axis of the result, such as "3x3".
std::string window_of(const Graph& graph, const Node& node) {
  const size_t rank = node.shape().size();
  const Extents reduced = reduced_extents(node);
  Extents window;
  for (const Affine& index : access_of(graph, node, 0)) {
    const auto& terms = index.terms();
    if (terms.size() != 2 || terms[0].variable >= rank || terms[1].variable < rank) continue;
    const bool picks_group =
        node.is<Contraction>() && uses(access_of(graph, node, 1), terms[0].variable);
    // The pieces of a split sum follow each other, as no window that long does.
    const bool is_piece = surely_at_most(128, terms[0].coefficient);
    if (!picks_group && !is_piece) window.push_back(reduced[terms[1].variable - rank]);
  }
  return join(window, "x");
}

std::string as_factor(const Extent& extent) {
  return extent.is_open() ? fmt::format("({})", extent) : to_string(extent);
}

std::string describe_reduction(const Graph& graph, const Node& node) {
  if (const Tensor* table = table_of(graph, node)) return "winograd " + join(table->shape(), "x");
  const std::string window = window_of(graph, node);
  const Extent terms = element_count(reduced_extents(node));
  if (const auto* reduce = node.as<Reduce>()) {
    const std::string_view name =
        reduce->combiner == ScalarOp::add ? "sum" : name_of(reduce->combiner);
    return window.empty() ? fmt::format("{} of {}", name, terms)
                          : fmt::format("{} pool {}", name, window);
  }
  if (window.empty()) return fmt::format("matmul k={}", terms);
  const size_t last = node.shape().size() - 1;
  const bool depthwise =
      uses(access_of(graph, node, 0), last) && uses(access_of(graph, node, 1), last);
  return depthwise ? "depthwise " + window : fmt::format("conv {} k={}", window, terms);
}

}  // namespace

bool Kernel::is_weight(ValueId value) const {
  const auto found = std::ranges::find(graph.inputs(), value);
  return found != graph.inputs().end() && weights[found - graph.inputs().begin()];
}

std::set<Symbol> symbols_of(const Kernel& kernel) {
  std::set<Symbol> symbols = symbols_of(kernel.graph);
  for (const Extent& extent : kernel.enclosing) extent.add_symbols_to(symbols);
  return symbols;
}

Kernel specialized(const Kernel& kernel, std::span<const int64_t> lengths) {
  Kernel result{specialized(kernel.graph, lengths), kernel.weights, {}, kernel.is_reproducible};
  for (const Extent& extent : kernel.enclosing) {
    result.enclosing.push_back(extent.evaluate(lengths));
  }
  return result;
}

Kernel at_typical_lengths(const Kernel& kernel) {
  return specialized(kernel, lengths_of(symbols_of(kernel)));
}

const Tensor* table_of(const Graph& graph, const Node& node) {
  const auto* constant = node.is<Contraction>() ? graph[node.operands[1]].as<Constant>() : nullptr;
  return constant != nullptr && constant->value.shape().size() == 2 ? &constant->value : nullptr;
}

bool has_table(const Kernel& kernel) {
  return std::ranges::any_of(kernel.graph.nodes(), [&](const Node& node) {
    return table_of(kernel.graph, node) != nullptr;
  });
}

bool has_narrow_factors(const Graph& graph, const Node& node) {
  return node.is<Contraction>() && graph[node.operands[0]].type.dtype != node.type.dtype;
}

bool has_narrow_factors(const Kernel& kernel) {
  return std::ranges::any_of(kernel.graph.nodes(), [&](const Node& node) {
    return has_narrow_factors(kernel.graph, node);
  });
}

double density_of(const Tensor& table) {
  const auto zeros = std::ranges::count(table.elements<float>(), 0.0F);
  return 1 - static_cast<double>(zeros) / static_cast<double>(table.size());
}

bool has_masked_index(const Graph& graph, const Node& node) {
  const auto* gather = node.as<Gather>();
  if (gather == nullptr || node.operands[0] == node.operands[1]) return false;
  const Node& index = graph[node.operands[1]];
  if (!index.applies(ScalarOp::bit_and)) return false;
  const std::optional<double> mask = scalar_of(graph[index.operands[1]]);
  return mask && *mask >= 0 && *mask < max_elements &&
         graph[node.operands[0]].shape()[gather->axis].is(static_cast<int64_t>(*mask) + 1);
}

std::optional<SaturatedRounding> saturated_rounding_at(const Graph& kernel, ValueId value) {
  if (!kernel[value].applies(ScalarOp::round) || kernel[value].type.dtype != DType::float32) {
    return std::nullopt;
  }
  const std::vector<std::vector<ValueId>> users = users_of(kernel);
  const std::vector<ValueId> stages = assign_stages(kernel);
  SaturatedRounding found{{value}};
  while (users[value].size() == 1 && stages[users[value][0]] == stages[value]) {
    value = found.nodes.emplace_back(users[value][0]);
    const Node& node = kernel[value];
    if (node.applies(ScalarOp::cast)) {
      const bool is_short = is_integer(node.type.dtype) && size_of(node.type.dtype) <= 2;
      return is_short ? std::optional(found) : std::nullopt;
    }
    const double zero = scalar_of(kernel[node.operands.back()]).value_or(NAN);
    if (found.nodes.size() > 2 || !node.applies(ScalarOp::add) || zero != std::trunc(zero) ||
        std::abs(zero) > 0x1p16) {
      break;
    }
    found.zero = static_cast<int32_t>(zero);
  }
  return std::nullopt;
}

std::vector<ValueId> assign_stages(const Graph& graph) {
  const std::vector<std::vector<ValueId>> users = users_of(graph);
  const std::vector<bool> is_output = output_flags(graph);
  std::vector<ValueId> stages(graph.size(), no_stage);
  std::vector<bool> has_reduction(graph.size());
  std::vector<size_t> sizes(graph.size());
  for (ValueId value = graph.size(); value-- > 0;) {
    const Node& node = graph[value];
    if (!is_computed(node)) continue;
    const ValueId shared = users[value].empty() ? no_stage : stages[users[value].front()];
    const auto takes_register = [&](ValueId user) {
      const Node& own = graph[user];
      return stages[user] == shared && own.shape() == node.shape() &&
             (own.is<Elementwise>() || (has_masked_index(graph, own) && own.operands[1] == value));
    };
    const bool joins_users =
        shared != no_stage && !is_output[value] && !scan_axis(node) &&
        !((node.reduces() || quantizes(graph, node)) && has_reduction[shared]) &&
        sizes[shared] < largest_stage && std::ranges::all_of(users[value], takes_register);
    stages[value] = joins_users ? shared : value;
    ++sizes[stages[value]];
    if (node.reduces()) has_reduction[stages[value]] = true;
  }
  return stages;
}

std::string digest_of(const Kernel& kernel) {
  const auto flag = [](bool is_weight) { return is_weight ? "w" : "a"; };
  return Digest()
      .add(print_graph(kernel.graph))
      .add(join(kernel.weights, "", flag))
      .add(to_string(kernel.enclosing) + (kernel.is_reproducible ? " reproducible" : ""))
      .hex();
}

std::string describe(const Kernel& kernel) {
  std::vector<std::string> parts;
  bool computes = false;
  for (const Node& node : kernel.graph.nodes()) {
    if (node.reduces()) {
      const std::string part = (has_byte_factors(kernel.graph, node)    ? "int8 "
                                : has_nibble_factor(kernel.graph, node) ? "int4 "
                                                                        : "") +
                               describe_reduction(kernel.graph, node);
      // A transform has a stage for each axis.
      const bool repeats = !parts.empty() && parts.back() == part;
      if (!repeats || table_of(kernel.graph, node) == nullptr) parts.push_back(part);
    }
    if (node.is<Gather>() && (parts.empty() || parts.back() != "gather")) {
      parts.emplace_back("gather");
    }
    if (scan_axis(node)) {
      parts.emplace_back(node.is<Sort>() ? "sort" : node.is<Prefix>() ? "prefix" : "scatter");
    }
    if (const auto* each = node.as<Elementwise>(); each && ulps_of(each->op) > 0) {
      const std::string name(name_of(each->op));
      if (std::ranges::count(parts, name) == 0) parts.push_back(name);
    }
    computes = computes || node.is<Elementwise>();
  }
  if (parts.empty()) parts.emplace_back(computes ? "elementwise" : "copy");
  const DType dtype = kernel.graph[kernel.result()].type.dtype;
  return fmt::format("{} -> {}{}", join(parts, " + "),
                     kernel.shape().empty() ? "1" : join(kernel.shape(), "x", as_factor),
                     dtype == DType::float32 ? "" : fmt::format(" {}", name_of(dtype)));
}

double operation_count(const Kernel& kernel) {
  double total = 0;
  for (const Node& node : kernel.graph.nodes()) {
    if (!node.reduces() || !(is_float(node.type.dtype) || is_byte_product(kernel.graph, node))) {
      continue;
    }
    const Shape axes = concatenate(node.shape(), reduced_extents(node));
    auto count = static_cast<double>(element_count(axes) * std::ssize(node.operands));
    for (size_t operand = 0; operand < node.operands.size(); ++operand) {
      const Access access = access_of(kernel.graph, node, operand);
      const Shape& shape = kernel.graph[node.operands[operand]].shape();
      for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
        count *= share_inside(access[dimension], shape[dimension], axes);
      }
    }
    const Tensor* table = table_of(kernel.graph, node);
    total += count * (table != nullptr ? density_of(*table) : 1);
  }
  return total;
}

}  // namespace veritune
