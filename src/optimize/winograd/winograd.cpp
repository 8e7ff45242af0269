#include "optimize/winograd/winograd.h"

#include <algorithm>
#include <array>

#include "graph/builder.h"
#include "optimize/passes/exact_sums.h"
#include "optimize/winograd/guard.h"
#include "optimize/winograd/toom_cook.h"
#include "reference/elementwise.h"
#include "reference/indexing.h"
#include "support/arithmetic.h"
#include "tensor/planes.h"

namespace veritune {
namespace {

/// With fewer, the transforms cost more than the products save.
constexpr int64_t least_channels = 16;
/// Each task of a fused kernel reads all the weights, so they have to stay in a cache.
constexpr int64_t most_fused_weights = int64_t{1} << 20;

// Every tensor between the transforms has these axes. Where there are two, the first is for the
// rows. A tensor has points or places, and the others' extents are 1.
constexpr std::array<size_t, 2> point_axes{0, 1};  ///< among a tile's transformed elements
constexpr std::array<size_t, 2> tile_axes{3, 5};
constexpr std::array<size_t, 2> place_axes{4, 6};  ///< among a tile's outputs
constexpr size_t channel_axis = 7;
constexpr size_t tiled_rank = 8;

/// Of y[n, h, w, k] = sum of x[n, h + i + offset, w + j + offset, c] * weights.
struct Convolution {
  std::array<int64_t, 2> taps{1, 1};
  std::array<int64_t, 2> offsets{};
  Access weights;  ///< over i, j, c and k
  Shape weight_shape;

  Tensor gathered(const Tensor& stored) const {
    return reference::gather(stored, weights, weight_shape);
  }
};

std::optional<Convolution> as_convolution(const Graph& graph, const Node& node) {
  const Extents& input = graph[node.operands[0]].shape();
  if (!node.is<Contraction>() || node.shape().size() != 4 || input.size() != 4) return std::nullopt;
  const Extents axes = concatenate(node.shape(), reduced_extents(node));
  Access moving = identity_access(axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) moving[axis] *= axes[axis].is(1) ? 0 : 1;
  const Access left = substitute(access_of(graph, node, 0), moving);
  const Access right = substitute(access_of(graph, node, 1), moving);
  if (left[0] != moving[0] || !input[0].is(axes[0])) return std::nullopt;

  Convolution found;
  Access renamed(axes.size());
  renamed[3] = Affine::variable(3);
  for (size_t side = 0; side < 3; ++side) {
    const bool is_channel = side == 2;
    const Affine rest = left[1 + side] - (is_channel ? 0 : moving[1 + side]);
    if (rest == 0 && !is_channel && input[1 + side].is(axes[1 + side])) continue;
    const size_t axis = rest.terms().size() == 1 ? rest.terms()[0].variable : 0;
    if (axis < 4 || rest.is_open() || axes[axis].is_open() || rest.coefficient(axis) != 1 ||
        renamed[axis] != 0) {
      return std::nullopt;
    }
    renamed[axis] = Affine::variable(side);
    if (is_channel && (rest.constant() != 0 || !axes[axis].is(input[3]))) return std::nullopt;
    if (is_channel) continue;
    found.taps.at(side) = axes[axis];
    found.offsets.at(side) = rest.constant();
  }
  const bool has_other_terms =
      !element_count(reduced_extents(node)).is(found.taps[0] * found.taps[1] * input[3]);
  if (has_other_terms || axes[3].is_open() || uses(right, 0) || uses(right, 1) || uses(right, 2)) {
    return std::nullopt;
  }
  found.weights = substitute(right, renamed);
  found.weight_shape = {found.taps[0], found.taps[1], input[3], axes[3]};
  return found;
}

/// From [taps, taps, channels, filters] to [points, points, channels, filters].
Constant transformed(const Tensor& stored, const Convolution& convolution,
                     const std::array<Tensor, 2>& filters) {
  const auto [rows, columns] = std::pair(filters[0].shape(), filters[1].shape());
  const Shape& shape = convolution.weight_shape;
  const Affine position = flatten(convolution.weights, dense_strides(stored.shape()));
  Mixture how{stored, shape, {}, position.constant(), rows[1] * columns[1]};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    how.strides.push_back(position.coefficient(axis));
  }
  for (int64_t point = 0; point < rows[0] * columns[0]; ++point) {
    for (int64_t tap = 0; tap < how.count; ++tap) {
      how.table.push_back(filters[0].at(point / columns[0] * rows[1] + tap / columns[1]) *
                          filters[1].at(point % columns[0] * columns[1] + tap % columns[1]));
    }
  }
  const Tensor result({DType::float32, {rows[0], columns[0], shape[2], shape[3]}});
  const Tensor taps = convolution.gathered(stored);
  mix_planes(taps.elements<float>(), how.count, how.table, result.elements<float>());
  const bool is_inside = stays_inside(convolution.weights, stored.shape(), ranges_of(shape));
  return {result, is_inside ? std::make_shared<const Mixture>(std::move(how)) : nullptr};
}

/// One stage as a rewrite with `points` along each axis that has taps.
class WinogradForm {
 public:
  WinogradForm(const StageMap& map, ValueId stage, Convolution convolution, int64_t points)
      : map_(map),
        graph_(map.graph()),
        stage_(stage),
        node_(*map.reduction(stage)),
        convolution_(std::move(convolution)) {
    for (size_t side = 0; side < 2; ++side) {
      const int64_t taps = convolution_.taps.at(side);
      places_.at(side) = taps > 1 ? points + 1 - taps : 1;
      filters_.at(side) = minimal_filter(places_.at(side), taps);
    }
  }

  std::vector<Alternative> alternatives(const WeightProfile& profile) {
    builder_.origin = graph_[stage_].origin;
    const Extents& x = graph_[node_.operands[0]].shape();
    const Extents shape{filters_[0].filter.shape()[0], filters_[1].filter.shape()[0], x[3],
                        node_.shape()[3]};
    const Value weights = builder_.input("weights", {DType::float32, shape});
    const Value image = outer(node_.operands[0]);
    const WinogradGuard guard = add_guard(
        image, profile,
        {{node_.shape()[1], node_.shape()[2]}, convolution_.taps, convolution_.offsets, places_});
    Value y = reshape(image, {1, 1, x[0], x[1], 1, x[2], 1, x[3]});
    std::array<Stages, 3> steps;
    for (const size_t side : sides()) steps[0].insert((y = into_points(y, side)).id);
    steps[1].insert((y = multiplied(y, weights)).id);
    for (const size_t side : sides()) steps[2].insert((y = into_places(y, side)).id);

    const bool is_cropped = needs_a_crop();
    const ValueId sums = y.id;
    y = with_epilogue(is_cropped ? cropped(y) : y, !is_cropped);
    if (!is_cropped) {
      steps[2].erase(sums);
      steps[2].insert(y.id);
    }
    Call direct = map_.extract({stage_});
    for (ValueId& argument : direct.arguments) argument = outer(argument).id;
    direct.result = reshape(y, node_.shape()).id;
    direct.condition = guard.fails.id;
    direct.is_fallback = true;
    builder_.graph.add_output("result", direct.result);

    direct.rewrite = finish();
    const StageMap own(direct.rewrite);
    Stages all = steps[0];
    all.insert(steps[1].begin(), steps[1].end());
    all.insert(steps[2].begin(), steps[2].end());
    std::vector<Alternative> found{
        {own.extract(steps[0]), own.extract(steps[1]), own.extract(steps[2])}};
    if (element_count(shape) <= most_fused_weights) found.push_back({own.extract(all)});
    for (Alternative& calls : found) {
      if (is_cropped) calls.push_back(own.extract({y.id}));
      calls.back().kernel.enclosing =
          is_cropped ? map_.enclosing(stage_) : tiled(map_.enclosing(stage_));
      for (Call& call : calls) call.condition = guard.passes.id;
      const Alternative tests = calls_of(guard, own);
      calls.insert(calls.begin(), tests.begin(), tests.end());
      calls.push_back(direct);
    }
    return found;
  }

 private:
  static Alternative calls_of(const WinogradGuard& guard, const StageMap& map) {
    Alternative calls;
    ValueId value = 0;
    for (const ValueId end : guard.kernel_ends) {
      Stages stages;
      for (; value <= end; ++value) {
        if (map.stage_of(value) == value) stages.insert(value);
      }
      calls.push_back(map.extract(stages));
    }
    return calls;
  }

  std::vector<size_t> sides() const {
    std::vector<size_t> all{0, 1};
    std::erase_if(all, [&](size_t side) { return convolution_.taps.at(side) == 1; });
    return all;
  }

  /// A shape that is or broadcasts to the result's.
  Extents tiled(const Extents& shape) const {
    Extents split{1, 1, shape[0], 1, 1, 1, 1, shape[3]};
    for (size_t side = 0; side < 2; ++side) {
      if (shape[1 + side].is(1)) continue;
      split[tile_axes.at(side)] = shape[1 + side] / places_.at(side);
      split[place_axes.at(side)] = places_.at(side);
    }
    return split;
  }

  Value outer(ValueId value) {
    sources_.push_back(value);
    return builder_.input(std::to_string(sources_.size()), graph_[value].type);
  }

  Value with_table(Value x, const Tensor& table, size_t axis, const Access& access, Extents shape) {
    shape[axis] = table.shape()[0];
    const Access entries{Affine::variable(axis), Affine::variable(tiled_rank)};
    return contract({{table.shape()[1]}, access, entries}, x,
                    builder_.constant(reference::cast(table, DType::float32)), shape);
  }

  Value into_points(Value x, size_t side) {
    const size_t tiles = tile_axes.at(side);
    Extents shape = x.shape();
    shape[tiles] = ceil_div(node_.shape()[1 + side], places_.at(side));
    Access access = identity_access(tiled_rank);
    access[point_axes.at(side)] = 0;
    access[tiles] *= places_.at(side);
    access[tiles] += Affine::variable(tiled_rank) + convolution_.offsets.at(side);
    return with_table(x, filters_.at(side).input, point_axes.at(side), access, shape);
  }

  static Value multiplied(Value x, Value weights) {
    const Access axes = identity_access(tiled_rank + 1);
    Contraction product{
        {x.shape().back()},
        identity_access(tiled_rank),
        {axes[point_axes[0]], axes[point_axes[1]], axes.back(), axes[channel_axis]}};
    product.left[channel_axis] = axes.back();
    Extents shape = x.shape();
    shape[channel_axis] = weights.shape().back();
    return contract(product, x, weights, shape);
  }

  Value into_places(Value x, size_t side) {
    Extents shape = x.shape();
    shape[point_axes.at(side)] = 1;
    Access access = identity_access(tiled_rank);
    access[point_axes.at(side)] = Affine::variable(tiled_rank);
    access[place_axes.at(side)] = 0;
    return with_table(x, filters_.at(side).output, place_axes.at(side), access, shape);
  }

  /// Whether the tiles cannot be written straight into the result, so that a last kernel has to.
  bool needs_a_crop() const {
    for (size_t side = 0; side < 2; ++side) {
      const Extent extent = node_.shape()[1 + side];
      if (!exact_quotient(extent, places_.at(side)) ||
          !map_.enclosing(stage_)[1 + side].is(extent)) {
        return true;
      }
    }
    return std::ranges::any_of(map_.members(stage_), [&](ValueId member) {
      return !graph_[member].reduces() && !graph_[member].is<Elementwise>();
    });
  }

  Value cropped(Value y) const {
    const Extents own = y.shape();
    return view(reshape(y, {own[2], own[3] * own[4], own[5] * own[6], own[7]}), node_.shape(),
                identity_access(4));
  }

  Value with_epilogue(Value sums, bool is_tiled) {
    std::map<ValueId, Value> known;
    const auto shape_of = [&](const Node& node) {
      return is_tiled && !node.shape().empty() ? tiled(node.shape()) : node.shape();
    };
    for (const ValueId member : map_.members(stage_)) {
      const Node& node = graph_[member];
      Values operands;
      for (const ValueId operand : node.reduces() ? std::vector<ValueId>() : node.operands) {
        const Extents shape = shape_of(graph_[operand]);
        const auto* constant = graph_[operand].as<Constant>();
        if (!known.contains(operand)) {
          known.emplace(operand, constant != nullptr
                                     ? builder_.constant(constant->value.reshaped(shape))
                                     : reshape(outer(operand), shape));
        }
        operands.push_back(known.at(operand));
      }
      const ValueType type{node.type.dtype, shape_of(node)};
      known.emplace(member, node.reduces() ? sums : builder_.add(node.operation, operands, type));
    }
    return known.at(stage_);
  }

  std::shared_ptr<const Rewrite> finish() {
    const auto weights = [stored = graph_[node_.operands[1]].as<Constant>()->value,
                          convolution = convolution_,
                          filters = std::array{filters_[0].filter, filters_[1].filter}] {
      return transformed(stored, convolution, filters);
    };
    return std::make_shared<const Rewrite>(Rewrite{stage_, builder_.graph, sources_, weights});
  }

  const StageMap& map_;
  const Graph& graph_;
  ValueId stage_;
  const Node& node_;
  Convolution convolution_;
  std::array<int64_t, 2> places_{};
  std::array<MinimalFilter, 2> filters_;
  Builder builder_;
  std::vector<ValueId> sources_;
};

}  // namespace

std::vector<Alternative> winograd_alternatives(const StageMap& map, ValueId stage) {
  const Graph& graph = map.graph();
  const Node* node = map.reduction(stage);
  if (node == nullptr || node->type.dtype != DType::float32) return {};
  const std::optional<Convolution> convolution = as_convolution(graph, *node);
  if (!convolution) return {};
  const int64_t taps = std::ranges::max(convolution->taps);
  const Node& input = graph[node->operands[0]];
  const auto* weights = graph[node->operands[1]].as<Constant>();
  if (taps == 1 || std::min(input.shape()[3], node->shape()[3]) < least_channels ||
      input.is<Constant>() || weights == nullptr || weights->value.dtype() != DType::float32 ||
      !map.is_finite(node->operands[1]) || may_sum_exactly(weights->value)) {
    return {};
  }
  const std::optional<WeightProfile> profile = profile_of(convolution->gathered(weights->value));
  if (!profile) return {};
  std::vector<Alternative> all;
  for (const int64_t points : {6, 4}) {
    if (points <= taps) continue;
    std::ranges::move(WinogradForm(map, stage, *convolution, points).alternatives(*profile),
                      std::back_inserter(all));
  }
  return all;
}

}  // namespace veritune
