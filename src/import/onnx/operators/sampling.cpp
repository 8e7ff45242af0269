// The operators that read an image at points that are data.
#include "graph/control.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"
#include "import/onnx/operators/common/interpolation.h"
#include "import/onnx/operators/common/products.h"

namespace veritune::onnx {
namespace {

/// Reads x[n, c, spatial...] with taps [n, tap, point] for each spatial axis, and gives
/// [n, c, point]. Outside it is 0.
Value sample(Value x, const std::vector<Taps>& axes) {
  const Shape shape = x.shape();
  const Shape spatial = spatial_shape(x);
  const int64_t points = axes[0].places.shape()[2];
  Value indices = indices_of(axes[0], spatial[0]);
  Value weights = axes[0].weights;
  for (size_t i = 1; i < axes.size(); ++i) {
    const Value outer = unsqueeze(indices, 2);
    const Value inner = unsqueeze(indices_of(axes[i], spatial[i]), 1);
    const Value flat = outer * static_cast<double>(spatial[i]) + inner;
    const Shape merged{shape[0], flat.shape()[1] * flat.shape()[2], points};
    indices = reshape(where(less(min(outer, inner), 0), -1, flat), merged);
    weights = unsqueeze(weights, 2);
    weights = reshape(weights * unsqueeze(axes[i].weights, 1), merged);
  }
  const int64_t taps = indices.shape()[1];
  const Value rows = reshape(x, {shape[0], shape[1], element_count(spatial)});
  const Value terms = gather_along(rows, 2, reshape(indices, {shape[0], 1, taps * points}));
  if (taps == 1) return terms;
  const Access at = identity_access(4);
  return contract({{taps}, {at[0], at[1], at[3] * points + at[2]}, {at[0], at[3], at[2]}}, terms,
                  cast(weights, x.dtype()), {shape[0], shape[1], points});
}

Taps single_tap(Value places) {
  return {places, full(*places.builder, places.type(), 1)};
}

/// Linear taps that stay finite however far outside a point is.
Taps linear_taps(Value points, int64_t extent) {
  return taps_around(clamped(points, -1, static_cast<double>(extent)), 1, linear_filter);
}

Value reflected(Value x, double low, double high) {
  if (low >= high) return x * 0;
  const double period = 2 * (high - low);
  const Value phase = apply(ScalarOp::rem, abs(x - low), scalar(x, period));
  return min(phase, period - phase) + low;
}

Taps grid_taps(OnnxNode& node, Value coordinates, int64_t extent, const std::string& mode) {
  const std::string padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  const double margin = node.flag("align_corners") ? 0 : 0.5;
  const auto last = static_cast<double>(extent - 1);
  Value points = (coordinates + 1) * (last / 2 + margin) - margin;
  points = padding == "reflection" ? reflected(points, -margin, last + margin)
                                   : clamped(points, -2, last + 2);
  Taps taps = mode == "nearest" ? single_tap(apply(ScalarOp::round, points))
              : mode.ends_with("linear")
                  ? taps_around(points, 1, linear_filter)
                  : taps_around(points, 2, [](Value d) { return cubic_filter(d, -0.75); });
  if (padding == "border") taps.places = clamped(taps.places, 0, last);
  if (padding == "reflection") taps.places = reflected(taps.places, -margin, last + margin);
  return taps;
}

Value grid_sample(OnnxNode& node) {
  const Value x = node.input(0);
  const Value grid = widened(node.input(1));
  const Shape spatial = spatial_shape(x);
  const Shape given = grid.shape();
  const int64_t rank = std::ssize(spatial);
  if (!is_float(grid.dtype()) || grid.rank() != x.rank() || given[0] != x.shape()[0] ||
      given.back() != rank) {
    throw InputError("a grid of {} does not suit {} of shape {}", to_string(grid.type()),
                     label_of(x), to_string(x.shape()));
  }
  const std::string mode = node.opset() < 20
                               ? node.choice("mode", {"bilinear", "nearest", "bicubic"})
                               : node.choice("mode", {"linear", "nearest", "cubic"});
  const Shape outputs(given.begin() + 1, given.end() - 1);
  const Value points = reshape(grid, {given[0], 1, element_count(outputs), rank});
  std::vector<Taps> axes;
  for (int64_t i = 0; i < rank; ++i) {
    axes.push_back(grid_taps(node, pick(points, 3, rank - 1 - i), spatial[i], mode));
  }
  const Value y =
      mode == "nearest" ? sample(x, axes) : saturated(sample(as_real(x), axes), x.dtype());
  return reshape(y, concatenate({given[0], x.shape()[1]}, outputs));
}

Value affine_grid(OnnxNode& node) {
  const Value theta = node.input(0);
  const Shape size = node.integers_of(node.input(1));
  const int64_t rank = std::ssize(size) - 2;
  if (rank < 2 || rank > 3 || !is_float(theta.dtype()) ||
      theta.shape() != Shape{size[0], rank, rank + 1}) {
    throw InputError("theta of {} does not suit a size of {}", to_string(theta.type()),
                     to_string(size));
  }
  const Shape spatial(size.begin() + 2, size.end());
  const Shape column = concatenate(spatial, {1});
  validate_shape(column);
  const int64_t margins = node.flag("align_corners") ? 0 : 1;
  std::vector<Value> coordinates;
  for (size_t axis = spatial.size(); axis-- > 0;) {
    const int64_t last = spatial[axis] - 1;
    const Value centred =
        count_up(theta, spatial[axis], axis, column.size()) * 2 - static_cast<double>(last);
    coordinates.push_back(
        broadcast_to(centred / static_cast<double>(std::max<int64_t>(last + margins, 1)), column));
  }
  coordinates.push_back(full(node.builder(), {theta.dtype(), column}, 1));
  const Value points =
      reshape(concat(coordinates, spatial.size()), {element_count(spatial), rank + 1});
  return reshape(matmul(points, theta, false, true),
                 concatenate(concatenate({size[0]}, spatial), {rank}));
}

Value deform_conv(OnnxNode& node) {
  const Value x = node.input(0);
  const Value weight = node.input(1);
  expect_floats(x);
  const std::vector<WindowAxis> window = convolution_window(node, x, weight);
  const Shape shape = x.shape();
  const Shape outputs = output_extents(window);
  const Shape reads = concatenate(spatial_shape(weight), outputs);
  const int64_t groups = node.integer("offset_group", 1);
  if (groups < 1 || shape[1] % groups != 0) {
    throw InputError("{} channels cannot form {} offset groups", shape[1], groups);
  }
  validate_shape(concatenate({groups}, reads));
  const int64_t rank = std::ssize(window);
  const int64_t images = shape[0] * groups;
  const int64_t taps = element_count(spatial_shape(weight));
  const int64_t positions = element_count(outputs);
  const auto per_tap = [&](Value given, int64_t count) {
    expect_shape(given, concatenate({shape[0], groups * taps * count}, outputs));
    return reshape(given, {images, taps, count, positions});
  };

  const Value offsets = per_tap(node.input(2), rank);
  std::vector<Taps> axes;
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    const Value tap = count_up(x, axis.size, i, reads.size()) * static_cast<double>(axis.dilation);
    const Value start = count_up(x, axis.output, window.size() + i, reads.size()) *
                        static_cast<double>(axis.stride);
    const Value regular = reshape(
        broadcast_to(start + tap - static_cast<double>(axis.pad_before), reads), {taps, positions});
    const Value points = pick(offsets, 2, static_cast<int64_t>(i)) + regular;
    axes.push_back(linear_taps(reshape(points, {images, 1, taps * positions}), axis.input));
  }
  Value columns =
      sample(reshape(x, concatenate({images, shape[1] / groups}, spatial_shape(x))), axes);
  if (const std::optional<Value> mask = node.optional_input(4)) {
    columns = columns * reshape(per_tap(*mask, 1), {images, 1, taps * positions});
  }

  const Shape filters = weight.shape();
  columns = reshape(columns, {shape[0], shape[1] * taps, positions});
  const Value sums =
      convolve(columns, reshape(weight, {filters[0], filters[1] * taps, 1}),
               node.integer("group", 1), {{.input = positions, .output = positions}});
  const Value y = reshape(sums, concatenate({shape[0], filters[0]}, outputs));
  const std::optional<Value> bias = node.optional_input(3);
  return bias ? y + per_channel(*bias, y) : y;
}

/// Regions of x[n, c, y, x], each cut into bins. What is known of them broadcasts to `bins`.
struct Regions {
  Value x;
  Value image;
  Shape bins;  ///< regions, rows, columns
};

/// One axis of the bins: how many points each has along it, and the taps for one of those.
struct BinAxis {
  Value count;
  std::function<Taps(Value number)> taps;
};

Regions read_regions(Value x, Value images, const Shape& pooled) {
  expect_floats(x);
  if (x.rank() != 4 || pooled.size() != 2) {
    throw InputError("cannot pool {} of shape {} to {}", label_of(x), to_string(x.shape()),
                     to_string(pooled));
  }
  require_in_range("the pooled shape", pooled, 1);
  const Shape bins = concatenate(expect_rank(images, 1, 1).shape(), pooled);
  validate_shape(bins);
  const Value checked = checked_indices(images, x.shape()[0], false);
  return {x, reshape(cast(checked, x.dtype()), {bins[0], 1, 1}), bins};
}

/// As [1, 1, bin].
Value per_bin(Value known, const Regions& regions) {
  return reshape(broadcast_to(known, regions.bins), {1, 1, element_count(regions.bins)});
}

/// Combines the points of each bin, and gives 0 for one without any. How many there are is data, so
/// a loop takes one point of every bin at a time.
Value pool_bins(ScalarOp combiner, const Regions& regions, const BinAxis& rows,
                const BinAxis& columns) {
  constexpr int64_t most_points = int64_t{1} << 20;
  Builder& builder = *regions.x.builder;
  const Value count = rows.count * columns.count;
  require_all(less_or_equal(count, most_points), saturated(count, DType::int32),
              fmt::format("a bin needs {{}} points, but must have from 0 to {}", most_points));
  const Value trips = reshape(reduce(ScalarOp::max, count, {2}), {});
  const Value planes = unsqueeze(move_axis(regions.x, 0, 1), 0);
  const Taps image = single_tap(per_bin(regions.image, regions));
  const int64_t channels = regions.x.shape()[1];
  const Value nothing =
      full(builder, {count.dtype(), {1, channels, count.shape()[2]}}, identity_of(combiner));

  const auto step = [&](Value trip, const std::vector<Value>& states) {
    const Value number = cast(trip, count.dtype());
    const Value width = max(columns.count, 1);
    const Value row = floor((number + 0.5) / width);
    const Value point = sample(planes, {image, rows.taps(row), columns.taps(number - row * width)});
    const Value combined = apply(combiner, states[1], point);
    return std::vector{less(number + 1, trips), where(less(number, count), combined, states[1])};
  };
  Value pooled = repeat_while(builder, most_points, {less(0, trips), nothing}, step).states[1];
  if (combiner == ScalarOp::add) pooled = pooled / max(count, 1);
  pooled = where(less(0, count), pooled, 0);
  return move_axis(reshape(pooled, concatenate({channels}, regions.bins)), 0, 1);
}

/// The corners [x1, y1, x2, y2] along axis 1 (y) or 2 (x) of the bins.
std::pair<Value, Value> ends_of(Value boxes, size_t axis) {
  const int64_t first = axis == 1 ? 1 : 0;
  return {unsqueeze(slice(boxes, 1, first, 1), 2), unsqueeze(slice(boxes, 1, first + 2, 1), 2)};
}

BinAxis aligned_axis(OnnxNode& node, const Regions& regions, Value boxes, size_t axis) {
  const bool is_shifted =
      node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const int64_t ratio = node.integer("sampling_ratio", 0);
  const auto [start, end] = ends_of(is_shifted ? boxes - 0.5 : boxes, axis);
  const Value size =
      (is_shifted ? end - start : max(end - start, 1)) / static_cast<double>(regions.bins[axis]);
  const Value count = per_bin(
      ratio > 0 ? scalar(size, static_cast<double>(ratio)) : max(-floor(-size), 0), regions);
  const Value first = per_bin(start + count_up(size, regions.bins[axis], axis, 3) * size, regions);
  const Value spacing = per_bin(size, regions) / max(count, 1);
  const auto extent = static_cast<double>(regions.x.shape()[1 + axis]);
  return {count, [=](Value number) {
            // A point up to one element outside reads the edge.
            const Value point = first + (number + 0.5) * spacing;
            Taps taps = taps_around(clamped(point, 0, extent - 1), 1, linear_filter);
            const Value is_before = less(point, -1);
            taps.weights = where(is_before | less(extent, point), 0, taps.weights);
            return taps;
          }};
}

Value roi_align(OnnxNode& node) {
  if (node.choice("mode", {"avg", "max"}) == "max") {
    throw UnsupportedError(
        "mode max is not supported: its definition and its implementations differ");
  }
  const Regions regions =
      read_regions(node.input(0), node.input(2),
                   {node.integer("output_height", 1), node.integer("output_width", 1)});
  const Value boxes =
      expect_shape(expect_dtype(node.input(1), regions.x.dtype()), {regions.bins[0], 4}) *
      node.real("spatial_scale", 1);
  const BinAxis rows = aligned_axis(node, regions, boxes, 1);
  return pool_bins(ScalarOp::add, regions, rows, aligned_axis(node, regions, boxes, 2));
}

BinAxis snapped_axis(const Regions& regions, Value boxes, size_t axis) {
  const auto [start, end] = ends_of(boxes, axis);
  const Value size = max(end - start + 1, 1) / static_cast<double>(regions.bins[axis]);
  const Value bin = count_up(size, regions.bins[axis], axis, 3);
  const auto extent = static_cast<double>(regions.x.shape()[1 + axis]);
  const Value first = per_bin(clamped(start + floor(bin * size), 0, extent), regions);
  const Value last = per_bin(clamped(start - floor((-1 - bin) * size), 0, extent), regions);
  return {last - first, [=](Value number) { return single_tap(first + number); }};
}

Value max_roi_pool(OnnxNode& node) {
  const Value x = node.input(0);
  const Value rois = expect_rank(expect_dtype(node.input(1), x.dtype()), 2);
  expect_shape(rois, {rois.shape()[0], 5});
  const Regions regions =
      read_regions(x, cast(pick(rois, 1, 0), DType::int64), node.required<Shape>("pooled_shape"));
  const Value scaled = slice(rois, 1, 1, 4) * node.real("spatial_scale", 1);
  const Value magnitude = floor(abs(scaled) + 0.5);
  const Value negated = -magnitude;
  const Value boxes = where(less(scaled, 0), negated, magnitude);
  const BinAxis rows = snapped_axis(regions, boxes, 1);
  return pool_bins(ScalarOp::max, regions, rows, snapped_axis(regions, boxes, 2));
}

}  // namespace

OperatorTable sampling_operators() {
  return {
      {"AffineGrid", {in_float32(affine_grid), "An axis of extent 1 has the coordinate 0."}},
      {"DeformConv", in_float32(deform_conv)},
      {"GridSample",
       {grid_sample,
        "Padding applies to each element that is read, as in PyTorch. Bools take `nearest` only."}},
      {"MaxRoiPool",
       {in_float32(max_roi_pool),
        "As in Fast R-CNN: corners are rounded and included, and an empty bin gives 0."}},
      {"RoiAlign",
       {in_float32(roi_align),
        "Mode `max` is refused: the specification takes the largest interpolated point, but ONNX's "
        "tests and ONNX Runtime the largest term of any interpolation. A bin has at most 2^20 "
        "points."}},
  };
}

}  // namespace veritune::onnx
