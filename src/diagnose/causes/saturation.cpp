// Without VNNI, x86 runtimes multiply bytes with pmaddubsw, which adds two products in 16 bits.
#include <algorithm>
#include <cmath>
#include <limits>

#include "diagnose/causes/causes.h"
#include "optimize/passes/codes.h"
#include "optimize/passes/passes.h"
#include "optimize/passes/rewrite.h"
#include "reference/indexing.h"
#include "support/text.h"

namespace veritune::diagnose {
namespace {

/// No two runs flip the same codes, so some of the error always remains.
constexpr double most_unexplained = 0.6;

/// One factor as [line, term], where its lines are the result's axes that it has to itself.
struct Lines {
  Tensor bytes;
  Affine number;  ///< of the line, for each position in the result
  int64_t count = 1;
};

Lines lines_of(const Tensor& factor, const Access& access, const Node& product) {
  Shape axes = concatenate(product.shape(), reduced_extents(product));
  Lines lines;
  for (size_t axis = 0; axis < product.shape().size(); ++axis) {
    if (!uses(access, axis)) axes[axis] = 1;
    lines.number = lines.number * axes[axis] + (axes[axis] > 1 ? Affine::variable(axis) : 0);
    lines.count *= axes[axis];
  }
  lines.bytes = reference::gather(factor, access, axes);
  return lines;
}

/// A runtime either pads a convolution's channels, as `multiply_codes` has done, or runs its terms
/// together.
enum class Pairing : uint8_t { padded, dense };

/// In the order in which they are paired.
std::vector<int64_t> terms_of(const Lines& columns, Pairing pairing) {
  const std::span<int8_t> weights = columns.bytes.elements<int8_t>();
  const int64_t count = columns.bytes.size() / columns.count;
  const int64_t channels = columns.bytes.shape().back();
  std::vector<int64_t> terms;
  for (int64_t term = 0; term < count; ++term) {
    // Only the last few channels can be padding. Other terms of zeros have been pruned.
    bool counts = pairing == Pairing::padded || term % channels <= channels - dot_terms;
    for (int64_t at = term; !counts && at < std::ssize(weights); at += count) {
      counts = weights[at] != 0;
    }
    if (counts) terms.push_back(term);
  }
  return terms;
}

/// What saturating takes from each sum, as [column, row].
Tensor losses_of(const Lines& rows, const Lines& columns, Pairing pairing) {
  const std::vector<int64_t> order = terms_of(columns, pairing);
  using Limits = std::numeric_limits<int16_t>;
  const int64_t terms = rows.bytes.size() / rows.count;
  const std::span<uint8_t> a = rows.bytes.elements<uint8_t>();
  const std::span<int8_t> b = columns.bytes.elements<int8_t>();
  Tensor losses = Tensor::filled({DType::int32, {columns.count * rows.count}}, 0);
  for (int64_t column = 0; column < columns.count; ++column) {
    const auto own = losses.elements<int32_t>().subspan(column * rows.count, rows.count);
    const auto weights = b.subspan(column * terms, terms);
    for (size_t next = 0; next + 1 < order.size(); next += 2) {
      const int64_t i = order[next];
      const int64_t j = order[next + 1];
      if (std::abs(weights[i] + weights[j]) <= 128) continue;
      for (int64_t row = 0; row < rows.count; ++row) {
        const int pair = a[row * terms + i] * weights[i] + a[row * terms + j] * weights[j];
        own[row] += pair - std::clamp<int>(pair, Limits::min(), Limits::max());
      }
    }
  }
  return losses;
}

/// Nothing if no pair saturates. Depthwise convolutions are computed in another way.
std::optional<Tensor> saturated_sums(const reference::Evaluated& it, Pairing pairing) {
  const Node& node = it.node();
  const auto* product = node.as<Contraction>();
  if (!has_byte_factors(it.graph, node) || it.result.size() == 0) return std::nullopt;
  const Shape shape = node.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && uses(product->left, axis) && uses(product->right, axis)) {
      return std::nullopt;
    }
  }
  const Lines rows = lines_of(it.operands[0], product->left, node);
  const Lines columns = lines_of(it.operands[1], product->right, node);
  const Tensor losses = losses_of(rows, columns, pairing);
  if (std::ranges::count(losses.elements<int32_t>(), 0) == losses.size()) return std::nullopt;
  return combine(ScalarOp::sub, it.result,
                 reference::gather(losses, {columns.number * rows.count + rows.number}, shape));
}

Judgement finding_at(const Graph& graph, ValueId first, int64_t products) {
  ValueId named = first;
  while (named + 1 < graph.size() && (graph[named].name.empty() || graph.is_constant(named))) {
    ++named;
  }
  return {
      .verdict = Verdict::reduced_precision,
      .cause = "saturation",
      .tensor = graph[named].name,
      .summary = fmt::format("sums of 8-bit products saturate, first in {}", graph[first].origin),
      .evidence = {fmt::format(
          "The reference moves in the same way when it adds each two products of "
          "bytes in 16 bits, as x86 runtimes do without VNNI. That changes {}.",
          counted(products, "node"))},
      .next_step =
          "In ONNX Runtime, set session.x64quantprecision to 1. For any runtime, quantise "
          "the weights to 7 bits, as reduce_range=True does."};
}

Explanation by_pairs(const Oracle& oracle, const Departures& departures, const Graph& graph,
                     Pairing pairing) {
  std::vector<ValueId> changed;
  const std::optional<Run> run = oracle.attempt(
      graph, oracle.inputs(), reference::Mode::typed, [&](const reference::Evaluated& it) {
        const std::optional<Tensor> sums =
            &it.graph == &graph ? saturated_sums(it, pairing) : std::nullopt;
        if (sums) changed.push_back(it.value);
        return sums.value_or(it.result);
      });
  if (!run || changed.empty()) return {};
  Explanation explanation;
  for (const auto& [output, actual] : departures) {
    const std::vector<double> errors = oracle.tolerance(output).errors(actual);
    std::vector<double> rests = oracle.tolerance(output).errors((*run)[output]);
    std::ranges::transform(errors, rests, rests.begin(), std::minus());
    if (std::isfinite(peak_of(errors)) && norm_of(rests) <= most_unexplained * norm_of(errors)) {
      explanation.explained.insert(output);
    }
  }
  if (!explanation.explained.empty()) {
    explanation.finding = finding_at(graph, changed.front(), std::ssize(changed));
  }
  return explanation;
}

}  // namespace

Explanation by_saturation(const Oracle& oracle, const Departures& departures) {
  if (!widens_bytes(oracle.model())) return {};
  const Graph graph = multiply_codes(fold_around_codes(oracle.widened().graph()));
  const Explanation dense = by_pairs(oracle, departures, graph, Pairing::dense);
  return dense.explained.empty() ? by_pairs(oracle, departures, graph, Pairing::padded) : dense;
}

}  // namespace veritune::diagnose
