#include "optimize/winograd/guard.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace veritune {
namespace {

/// Trained networks need about 5 on photographs.
constexpr double largest_tile_ratio = 16;
constexpr double least_weight_level = 1.0 / 256;

constexpr double least_spread = 2;
/// Over the root of the number of terms. Inputs after a ReLU seldom reach more at a border.
constexpr double largest_spread = 0.32;

// While the squares of the scaled inputs are finite and not tiny, these keep the transformed
// inputs, the transformed weights and their sums within float32's normal range.
constexpr double least_channel_scale = 0x1p-30;
constexpr double least_filter_scale = 0x1p-80;
constexpr double largest_filter_scale = 0x1p30;
constexpr double least_margin = 0x1p-30;

struct Filters {
  explicit Filters(const Tensor& weights)
      : elements(weights.elements<float>()),
        taps(weights.shape()[0] * weights.shape()[1]),
        channels(weights.shape()[2]),
        count(weights.shape()[3]) {}

  /// One weight of each filter.
  std::span<const float> at(int64_t tap, int64_t channel) const {
    return elements.subspan((tap * channels + channel) * count, count);
  }

  /// For each filter, the mean square of its taps on a channel.
  std::vector<double> powers(int64_t channel) const {
    std::vector<double> sums(count);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const std::span<const float> row = at(tap, channel);
      for (int64_t i = 0; i < count; ++i) sums[i] += double{row[i]} * row[i] / real(taps);
    }
    return sums;
  }

  std::span<const float> elements;
  int64_t taps;
  int64_t channels;
  int64_t count;
};

using Powers = std::vector<std::vector<double>>;  ///< by channel and filter

/// Each filter counts alike, whatever its own size.
std::vector<float> channel_scales_of(const Powers& powers) {
  std::vector<double> totals(powers[0].size());
  for (const std::vector<double>& row : powers) {
    std::ranges::transform(totals, row, totals.begin(), std::plus());
  }
  std::vector<double> shares;
  for (const std::vector<double>& row : powers) {
    double& share = shares.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) share += totals[i] > 0 ? row[i] / totals[i] : 0;
  }
  const double largest = std::ranges::max(shares);
  std::vector<float> scales;
  scales.reserve(shares.size());
  for (const double share : shares) {
    const double scale = share > 0 ? std::sqrt(share / largest) : 0;
    scales.push_back(static_cast<float>(std::max(scale, least_channel_scale)));
  }
  return scales;
}

std::vector<double> filter_scales_of(const Powers& powers, const std::vector<float>& channels) {
  std::vector<double> scales(powers[0].size());
  for (size_t channel = 0; channel < powers.size(); ++channel) {
    for (size_t i = 0; i < scales.size(); ++i) {
      scales[i] = std::max(scales[i], std::sqrt(powers[channel][i]) / channels[channel]);
    }
  }
  return scales;
}

/// For each filter, its weights below the least level, in units of that level.
std::vector<std::vector<double>> small_weights_of(const Filters& filters,
                                                  const std::vector<float>& channel_scales,
                                                  const std::vector<double>& filter_scales) {
  std::vector<std::vector<double>> small(filters.count);
  for (int64_t tap = 0; tap < filters.taps; ++tap) {
    for (int64_t channel = 0; channel < filters.channels; ++channel) {
      const std::span<const float> row = filters.at(tap, channel);
      for (int64_t i = 0; i < filters.count; ++i) {
        const double level = least_weight_level * channel_scales[channel] * filter_scales[i];
        if (std::abs(row[i]) < level) small[i].push_back(std::abs(row[i]) / level);
      }
    }
  }
  return small;
}

/// A filter that ignores a pixel of its window must not feel that pixel's rounding errors either.
bool has_masked_tap(const Filters& filters, const std::vector<double>& filter_scales) {
  for (int64_t tap = 0; tap < filters.taps; ++tap) {
    for (int64_t i = 0; i < filters.count; ++i) {
      int64_t channel = 0;
      while (channel < filters.channels && filters.at(tap, channel)[i] == 0) ++channel;
      if (channel == filters.channels && filter_scales[i] > 0) return true;
    }
  }
  return false;
}

bool allows_spread(const std::vector<double>& small_weights, double spread) {
  double squares = 0;
  for (const double weight : small_weights) {
    const double lack = std::max(1 / spread - weight, 0.0);
    squares += lack * lack;
  }
  return squares <= 1;
}

/// [2, batch, height, width]: each pixel's L1 norm, and the square of its L2 norm.
Value pixel_norms(Value x, const Tensor& channel_scales) {
  Builder& builder = *x.builder;
  const Extents image = x.shape();
  const Value sizes = abs(x);
  const Value scaled = sizes * builder.constant(channel_scales);
  const Access axes = identity_access(5);
  const Access along_channels(axes.begin() + 1, axes.end());
  const Extents shape{1, image[0], image[1], image[2]};
  const Value sums = reduce({ScalarOp::add, {image[3]}, along_channels}, scaled, shape);
  const Value squares =
      contract({{image[3]}, along_channels, along_channels}, scaled, scaled, shape);
  // A kernel has one result, and this way both norms come from one pass over the image.
  const Value first = sums * builder.constant(Tensor::of<float>({2, 1, 1, 1}, {1, 0}));
  return first + squares * builder.constant(Tensor::of<float>({2, 1, 1, 1}, {0, 1}));
}

struct Patches {
  std::array<Extent, 2> counts;
  std::array<int64_t, 2> extents;
  std::array<int64_t, 2> steps;
  std::array<int64_t, 2> offsets;
};

/// Combines patches of one plane of a [planes, batch, height, width] tensor.
Value pooled(ScalarOp combiner, Value planes, int64_t plane, const Patches& patches) {
  Access access{plane, Affine::variable(1)};
  for (size_t side = 0; side < 2; ++side) {
    access.push_back(Affine::variable(2 + side) * patches.steps.at(side) +
                     Affine::variable(4 + side) + patches.offsets.at(side));
  }
  return reduce({combiner, {patches.extents[0], patches.extents[1]}, access}, planes,
                {1, planes.shape()[1], patches.counts[0], patches.counts[1]});
}

Value window_credits(Value norms, double spread, const TileGeometry& geometry) {
  const Patches windows{geometry.outputs, geometry.taps, {1, 1}, geometry.offsets};
  const Value sums = pooled(ScalarOp::add, norms, 0, windows);
  const Value lengths = sqrt(pooled(ScalarOp::add, norms, 1, windows));
  // As a scalar it would be baked in, and layers of one shape could not share their kernel.
  const Value share =
      norms.builder->constant(Tensor::filled({DType::float32, {1, 1, 1, 1}}, 1 / spread));
  return min(sums * share - lengths, lengths);
}

Value tile_margins(Value norms, Value credits, const TileGeometry& geometry) {
  Patches outputs{{}, geometry.places, geometry.places, {}};
  Patches inputs{{}, {}, geometry.places, geometry.offsets};
  for (size_t side = 0; side < 2; ++side) {
    outputs.counts.at(side) = ceil_div(geometry.outputs.at(side), geometry.places.at(side));
    inputs.extents.at(side) = geometry.places.at(side) + geometry.taps.at(side) - 1;
  }
  inputs.counts = outputs.counts;
  const Value least = pooled(ScalarOp::min, credits, 0, outputs);
  const Value lengths = sqrt(pooled(ScalarOp::add, norms, 1, inputs));
  return least * largest_tile_ratio - lengths;
}

}  // namespace

std::optional<WeightProfile> profile_of(const Tensor& weights) {
  const Filters filters(weights);
  Powers powers;
  for (int64_t channel = 0; channel < filters.channels; ++channel) {
    powers.push_back(filters.powers(channel));
  }
  const std::vector<float> channel_scales = channel_scales_of(powers);
  const std::vector<double> filter_scales = filter_scales_of(powers, channel_scales);
  const auto is_in_range = [](double scale) {
    return scale == 0 || (scale >= least_filter_scale && scale <= largest_filter_scale);
  };
  if (!std::ranges::all_of(filter_scales, is_in_range) || has_masked_tap(filters, filter_scales)) {
    return std::nullopt;
  }

  const double limit = largest_spread * std::sqrt(real(filters.taps * filters.channels));
  double spread = least_spread;
  for (const auto& small : small_weights_of(filters, channel_scales, filter_scales)) {
    while (spread <= limit && !allows_spread(small, spread)) spread *= 1.0625;
  }
  if (spread > limit) return std::nullopt;
  return WeightProfile{Tensor::of({1, 1, 1, filters.channels}, channel_scales), spread};
}

WinogradGuard add_guard(Value x, const WeightProfile& weights, const TileGeometry& geometry) {
  const Value norms = pixel_norms(x, weights.channel_scales);
  const Value credits = window_credits(norms, weights.spread, geometry);
  const Value margins = tile_margins(norms, credits, geometry);
  const Value least = reduce({ScalarOp::min, margins.shape(), identity_access(4)}, margins, {});
  const Value passes = less(least_margin, least);
  const Value fails = !less(least_margin, least);
  return {passes, fails, {norms.id, credits.id, margins.id, least.id, passes.id, fails.id}};
}

}  // namespace veritune
