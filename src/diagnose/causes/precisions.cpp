#include "diagnose/causes/precisions.h"

#include <array>
#include <set>

#include "diagnose/oracle/disturbances.h"
#include "diagnose/oracle/rounding.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"

namespace veritune::diagnose {
namespace {

using Scope = Precision::Scope;

/// The origins of the copies through which a contraction reads its operands.
constexpr std::string_view into_convolution = "operand of a convolution";
constexpr std::string_view into_depthwise = "operand of a depthwise convolution";
constexpr std::string_view into_product = "operand of a product";

/// Empty for the contractions that stand for a Resize and the like, which no tensor core computes.
std::string_view kind_of_contraction(const Node& node) {
  const auto* product = node.as<Contraction>();
  if (product == nullptr || !is_float(node.type.dtype)) return "";
  const std::string_view type = operator_of(node);
  constexpr std::array products{"", "MatMul", "Gemm", "Einsum", "Attention", "LSTM", "GRU", "RNN"};
  if (std::ranges::count(products, type) > 0) return into_product;
  if (!type.starts_with("Conv")) return "";
  for (size_t axis = 0; axis < node.shape().size(); ++axis) {
    if (node.shape()[axis] > 1 && uses(product->left, axis) && uses(product->right, axis)) {
      return into_depthwise;
    }
  }
  return into_convolution;
}

/// An operand may have other readers, such as a residual sum, which see it unrounded.
Graph copy_operands(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.run([&](ValueId old) {
    const std::string_view kind = kind_of_contraction(graph[old]);
    if (kind.empty()) return rewriter.copy(old);
    Builder& builder = rewriter.builder();
    std::vector<Value> operands = rewriter.operands(old);
    builder.origin = kind;
    for (Value& operand : operands) operand = builder.add(Reshape{}, {operand}, operand.type());
    builder.origin = graph[old].origin;
    return builder.add(graph[old].operation, operands, graph[old].type);
  });
}

bool is_in_scope(const Node& node, Scope scope) {
  const bool is_operand = node.origin.starts_with("operand of ");
  switch (scope) {
    case Scope::dense_convolutions: return node.origin == into_convolution;
    case Scope::convolutions: return is_operand && node.origin != into_product;
    case Scope::products: return node.origin == into_product;
    case Scope::tensors: return is_operand || !node.name.empty();
    case Scope::subnormals: return true;
    default: return is_operand;
  }
}

Tensor lowered(const reference::Evaluated& it, const Precision& precision) {
  if (precision.scope == Scope::subnormals) {
    const double least = it.result.dtype() == DType::float32 ? std::numeric_limits<float>::min()
                                                             : std::numeric_limits<double>::min();
    return mapped(it.result, [=](double x) { return std::abs(x) < least ? 0 : x; });
  }
  const double grid = precision.grid;
  if (precision.cause == "fp16") {
    // Converters clamp the constants, among which are the masks.
    const double most =
        it.graph.is_constant(it.value) ? largest_float16 : std::numeric_limits<double>::infinity();
    return mapped(it.result, [=](double x) {
      return stored_as(DType::float16, grid * std::clamp(x, -most, most)) / grid;
    });
  }
  return mapped(it.result, [=, bits = precision.bits, truncates = precision.truncates](double x) {
    return with_mantissa(grid * x, bits, truncates) / grid;
  });
}

}  // namespace

std::string Precision::description() const {
  if (scope == Scope::subnormals) return "subnormals flushed to zero";
  constexpr std::array subjects{"the operands of its products",
                                "the operands of its dense convolutions",
                                "the operands of its convolutions",
                                "the operands of its matrix products",
                                "BatchNorm folded, and the operands of its products",
                                "every tensor"};
  return fmt::format("{} {} to {} bits of mantissa", subjects.at(static_cast<size_t>(scope)),
                     truncates ? "truncated" : "rounded", bits);
}

std::vector<Precision> precisions_for(const Oracle& oracle) {
  std::set<std::string_view> kinds;
  bool has_batch_norm = false;
  bool has_float64 = false;
  for (const Graph* graph : graphs_in(oracle.model())) {
    for (const Node& node : graph->nodes()) {
      kinds.insert(kind_of_contraction(node));
      has_batch_norm = has_batch_norm || operator_of(node) == "BatchNormalization";
      has_float64 = has_float64 || node.type.dtype == DType::float64;
    }
  }
  kinds.erase("");
  std::vector<Precision> all;
  const auto add = [&](bool applies, Scope scope, bool truncates = false) {
    if (!applies) return;
    all.push_back({scope == Scope::tensors ? "fp16" : "tf32", 10, scope, truncates});
    all.push_back({"bf16", 7, scope, truncates});
  };
  add(!kinds.empty(), Scope::operands);
  add(true, Scope::tensors);
  add(!kinds.empty(), Scope::operands, true);
  add(!kinds.empty() && has_batch_norm, Scope::folded);
  add(kinds.size() > 1 && kinds.contains(into_convolution), Scope::dense_convolutions);
  add(kinds.contains(into_depthwise) && kinds.contains(into_product), Scope::convolutions);
  add(kinds.size() > 1 && kinds.contains(into_product), Scope::products);
  if (has_float64) all.push_back({"float32", 23, Scope::tensors});
  all.push_back({"flushed-subnormals", 0, Scope::subnormals});
  return all;
}

Experiment experiment_with(const Precision& precision, const Oracle& oracle) {
  const auto run = [precision, &oracle] {
    Graph graph = oracle.model();
    if (precision.scope == Scope::folded) {
      for (const auto pass : {fold_constants, simplify, fold_scales_into_weights, fold_constants}) {
        graph = run_everywhere(pass, graph);
      }
    }
    const Widened copied(run_everywhere(copy_operands, graph));
    const auto round = [&](const reference::Evaluated& it) {
      // A runtime may leave out the model's other roundings, but never a Cast.
      const Role& role = copied.role(it);
      if (role.is_explicit) return rounded_as_declared(it.result, role);
      return is_in_scope(it.node(), precision.scope) ? lowered(it, precision) : it.result;
    };
    return oracle.attempt(copied.graph(), oracle.inputs(), reference::Mode::drifting, round);
  };
  return {fmt::format("{} {}", precision.description(), precision.grid), run};
}

std::optional<std::pair<std::string, double>> first_overflow(const Oracle& oracle) {
  std::optional<std::pair<std::string, double>> first;
  const Graph& graph = oracle.widened().graph();
  oracle.attempt(
      graph, oracle.inputs(), reference::Mode::drifting, [&](const reference::Evaluated& it) {
        if (first || &it.graph != &graph || it.node().name.empty() || graph.is_constant(it.value)) {
          return it.result;
        }
        double largest = 0;
        mapped(it.result, [&](double x) {
          // A mask is meant to act as minus infinity.
          const bool is_mask = x <= -1e9 || (x < 0 && x > -1.01 * largest_float16);
          if (std::isfinite(x) && !is_mask && std::abs(x) > std::abs(largest)) largest = x;
          return x;
        });
        if (std::isinf(stored_as(DType::float16, largest))) first = {it.node().name, largest};
        return it.result;
      });
  return first;
}

}  // namespace veritune::diagnose
