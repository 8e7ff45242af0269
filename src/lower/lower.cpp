// The loops around a register tile. tile.cpp or scan.cpp fills them.
#include "lower/lower.h"

#include <algorithm>
#include <functional>
#include <set>
#include <span>

#include "loop/elementwise.h"
#include "lower/local_memory.h"
#include "lower/tails.h"
#include "lower/tile.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

using loop::IndexOp;
using Continuation = std::function<void()>;

class NestLowering {
 public:
  NestLowering(const StageContext& context, const Extents& block_counts,
               const Access& block_numbers, const Extent& exchange_room)
      : context_(context),
        emitter_(context.emitter),
        stage_(context.stage),
        nest_(context.nest),
        block_counts_(block_counts),
        exchange_room_(exchange_room) {
    for (size_t axis = 0; axis < stage_.axes.size(); ++axis) {
      const Span& span = nest_.spans[axis];
      const Extent limit = stage_.axes[axis];
      const Interval begins = span.begin.bounds(ranges_of(block_counts));
      const Affine begin = span.begin.substitute(block_numbers);
      const Affine end = begin + span.extent;
      begins_.push_back(surely_at_most(0, begins.low) ? begin
                                                      : emitter_.let(IndexOp::max, begin, 0));
      ends_.push_back(surely_at_most(begins.high + span.extent, limit)
                          ? end
                          : emitter_.let(IndexOp::min, end, limit));
    }
    point_ = {Access(stage_.axes.size()), ranges_of(stage_.axes)};
  }

  void run() {
    const Continuation fill = [&] { fill_tile(); };
    if (!nest_.is_shared()) return loops(fill);
    const Extent count = tile_count(stage_, nest_);
    if (nest_.schedule.split > 1) return share_tiles_and_terms(count);
    emitter_.share(count, [&](const Affine& tile) {
      take_place(tile);
      if (nest_.local_terms > 0) sums_ = emit_local_reduction(context_, places_, 0);
      loops(fill);
    });
  }

 private:
  void take_place(const Affine& tile) {
    const std::vector<TileAxis> tile_axes = tile_axes_of(stage_, nest_);
    Extents counts;
    for (const TileAxis& tile_axis : tile_axes) counts.push_back(tile_axis.count);
    // Neighbouring items take a small grid of tiles. Local memory serves a pair of them at once if
    // they read the same vector.
    const size_t rank = counts.size();
    const bool has_pairs = nest_.local_terms > 0 && rank > 1 && counts[rank - 2] % 2 == 0;
    const Shape grid = nest_.schedule.matrix ? Shape{matrix_rows, matrix_columns}
                       : has_pairs           ? Shape{2, 1}
                                             : Shape();
    for (size_t side = 0; side < grid.size(); ++side) {
      counts[rank - 2 + side] = counts[rank - 2 + side] / grid[side];
      counts.push_back(grid[side]);
    }
    Access numbers = emitter_.unflatten(tile, counts);
    for (size_t side = 0; side < grid.size(); ++side) {
      numbers[rank - 2 + side] = numbers[rank - 2 + side] * grid[side] + numbers[rank + side];
    }
    for (size_t i = 0; i < tile_axes.size(); ++i) {
      const auto [axis, merged_axis, step, count, scale] = tile_axes[i];
      places_[axis] = {begins_[merged_axis] * scale, numbers[i], step * count};
    }
  }

  /// Each item reduces its part of a tile's terms. All items then combine their results, outside
  /// any branch, and the first of each tile finishes it.
  void share_tiles_and_terms(const Extent& count) {
    const int64_t split = nest_.schedule.split;
    const int64_t slots = nest_.items / split;
    // Neighbouring items should read neighbouring elements.
    const bool is_inner = nest_.schedule.along_terms;
    const Access numbers =
        emitter_.unflatten(emitter_.item(), is_inner ? Shape{slots, split} : Shape{split, slots});
    tile_.part = numbers[is_inner ? 1 : 0];
    emitter_.repeat(0, count, slots, [&](const Affine& first) {
      const Affine tile = first + numbers[is_inner ? 0 : 1];
      std::vector<loop::Guard> guards;
      if (!exact_quotient(count, slots)) guards.push_back({tile, count});
      take_place(tile);
      if (nest_.local_terms > 0) {
        sums_ = emit_local_reduction(context_, places_, tile_.part);
      } else {
        reduce_own_part(guards);
      }
      for (int64_t parts = 1; parts < split; parts *= 2) combine(parts * (is_inner ? 1 : slots));
      guards.push_back({tile_.part, 1});
      emitter_.branch(guards, [&] { loops([&] { fill_tile(); }); });
    });
  }

  void reduce_own_part(const std::vector<loop::Guard>& guards) {
    const Scalar identity = Scalar::of(stage_.sum_dtype, identity_of(stage_.combiner));
    for (int i = 0; i < result_registers(nest_); ++i) {
      sums_.push_back(emitter_.literal(identity, result_lanes(nest_)));
    }
    emitter_.branch(guards, [&] {
      loops([&] { accumulate(sums_at_hand(), emit_reduction(context_, tile_)); });
    });
  }

  void combine(int64_t distance) {
    const auto batch = static_cast<size_t>(exchanged_registers(nest_));
    for (size_t first = 0; first < sums_.size(); first += batch) {
      const auto own = std::span(sums_).subspan(first, std::min(batch, sums_.size() - first));
      accumulate(own, emitter_.exchange(own, distance, exchange_room_));
    }
  }

  void accumulate(std::span<const loop::Register> sums, const std::vector<loop::Register>& more) {
    const loop::Op op = loop::combining_op(stage_.combiner, stage_.sum_dtype);
    for (size_t i = 0; i < sums.size(); ++i) emitter_.update(sums[i], op, {sums[i], more[i]});
  }

  void loops(const Continuation& fill) {
    if (nest_.schedule.vectors_outer) {
      vector_loop([&] { outer_loops(0, [&] { row_loop(fill); }); });
    } else {
      outer_loops(0, [&] { row_loop([&] { vector_loop(fill); }); });
    }
  }

  void fill_tile() const {
    if (stage_.scanned) return scan_tile(context_, tile_, *stage_.scanned);
    if (!stage_.reduction) return finish_tile(context_, tile_, {});
    finish_tile(context_, tile_, sums_.empty() ? emit_reduction(context_, tile_) : sums_at_hand());
  }

  /// Those of `sums_` that belong to `tile_`, which may be less than a whole one.
  std::vector<loop::Register> sums_at_hand() const {
    const int64_t pitch = result_registers(nest_) / nest_.schedule.rows;
    std::vector<loop::Register> sums;
    for (int64_t row = 0; row < std::ssize(tile_.rows); ++row) {
      const auto first = sums_.begin() + (first_row_ + row) * pitch + first_vector_;
      sums.insert(sums.end(), first, first + ceil_div(tile_.columns.size, nest_.schedule.lanes));
    }
    return sums;
  }

  /// A loop along an axis; or for an item of a group, the one turn of it that is the item's.
  void walk(size_t axis, const Affine& begin, const Affine& end, int64_t step,
            const std::function<void(const Affine&)>& body) {
    if (!places_.contains(axis)) return emitter_.repeat(begin, end, step, body);
    const Place& place = places_.at(axis);
    const Affine origin = begin + place.number * step;
    const Affine length = end - begin;
    if (length.is_constant() && length.constant() > place.reach - step) return body(origin);
    emitter_.branch({{end - origin - 1, place.reach}}, [&] { body(origin); });
  }

  void outer_loops(size_t level, const Continuation& inside) {
    if (level == nest_.outer_axes.size()) return inside();
    const size_t axis = nest_.outer_axes[level];
    walk(axis, begins_[axis], ends_[axis], 1, [&](const Affine& position) {
      point_.at[axis] = position;
      outer_loops(level + 1, inside);
    });
  }

  void vector_loop(const Continuation& inside) {
    if (nest_.schedule.along_terms) return inside();
    const size_t axis = nest_.vector_axis;
    tiled_loop(axis, begins_[axis], ends_[axis], nest_.width(),
               [&](const Affine& origin, const TileClass& kind) {
                 tile_.column = origin;
                 tile_.first_column = begins_[axis];
                 tile_.columns = kind;
                 if (!nest_.is_shared()) {
                   tile_.panel = emitter_.let(IndexOp::div, origin, nest_.width());
                 }
                 inside();
               });
  }

  void row_loop(const Continuation& inside) {
    const size_t axis = nest_.row_axis;
    const bool merged = nest_.schedule.merge_rows;
    const size_t outer = merged ? nest_.merged_axis : axis;
    const Extent scale = merged ? stage_.axes[axis] : Extent(1);
    const Affine begin = begins_[outer] * scale;
    tiled_loop(axis, begin, ends_[outer] * scale, nest_.schedule.rows,
               [&](const Affine& origin, const TileClass& kind) {
                 tile_.rows.clear();
                 for (int64_t row = 0; row < kind.size; ++row) add_row(origin, kind.origins, row);
                 if (nest_.schedule.prefetch || nest_.schedule.stream) {
                   number_pass(origin - begin, nest_.spans[outer].extent * scale);
                 }
                 inside();
               });
  }

  void add_row(const Affine& origin, const Interval& origins, int64_t row) {
    Point& point = tile_.rows.emplace_back(point_);
    const size_t axis = nest_.row_axis;
    point.at[axis] = origin + row;
    if (nest_.schedule.merge_rows) {
      // Where the two axes are adjacent in memory, the quotient cancels out of every address.
      const Affine quotient = emitter_.let(IndexOp::div, origin + row, stage_.axes[axis]);
      point.at[nest_.merged_axis] = quotient;
      point.at[axis] += quotient * -stage_.axes[axis];
    } else {
      point.ranges[axis] = {origins.low + row, origins.high + row};
    }
  }

  void number_pass(const Affine& row_offset, int64_t row_count) {
    tile_.pass = emitter_.let(IndexOp::div, row_offset, nest_.schedule.rows);
    tile_.pass_count = ceil_div(row_count, nest_.schedule.rows);
    for (size_t level = nest_.outer_axes.size(); level-- > 0;) {
      const size_t axis = nest_.outer_axes[level];
      tile_.pass += (point_.at[axis] - begins_[axis]) * tile_.pass_count;
      tile_.pass_count *= nest_.spans[axis].extent;
    }
  }

  /// An item's one tile along an open axis: whole, or else each row or vector of it that is inside.
  void own_open_tile(size_t axis, const Affine& begin, const Affine& end, int64_t step,
                     int64_t unit, const Piece& body) {
    const Extent limit = stage_.axes[axis];
    int64_t& first_unit = axis == nest_.vector_axis ? first_vector_ : first_row_;
    const auto one_unit = [&](const Affine& at) {
      body(at, {unit, {0, limit - 1}, unit > 1 ? std::optional(end - at) : std::nullopt});
    };
    walk(axis, begin, end, step, [&](const Affine& origin) {
      if (step == 1) return one_unit(origin);
      const Continuation whole = [&] { body(origin, {step, {0, limit - step}}); };
      emitter_.branch({{end - origin - step, max_elements}}, whole, [&] {
        if (sums_.empty()) return emitter_.repeat(origin, end, unit, one_unit);
        // Their sums are in registers, which a loop could not tell apart.
        for (first_unit = 0; first_unit * unit < step - (unit == 1 ? 1 : 0); ++first_unit) {
          const Affine at = origin + first_unit * unit;
          emitter_.branch({{end - at - 1, step}}, [&] { one_unit(at); });
        }
        first_unit = 0;
      });
    });
  }

  /// A loop whose body branches to one version of the code for each class of tile.
  void tiled_loop(size_t axis, const Affine& begin, const Affine& end, int64_t step,
                  const Piece& body) {
    const bool is_merged = axis == nest_.row_axis && nest_.schedule.merge_rows;
    if (stage_.axes[axis].is_open() || (is_merged && stage_.axes[nest_.merged_axis].is_open())) {
      const int64_t unit = axis == nest_.vector_axis ? nest_.schedule.lanes : 1;
      if (nest_.is_shared()) return own_open_tile(axis, begin, end, step, unit, body);
      return cascade(emitter_, stage_, is_merged ? stage_.spare_axis() : axis, begin, end, step,
                     unit, body);
    }
    const std::vector<TileClass> classes = classify_tiles(stage_, nest_, block_counts_, axis, step);
    if (classes.empty()) return;
    walk(axis, begin, end, step, [&](const Affine& origin) {
      const std::function<void(size_t)> dispatch = [&](size_t position) {
        const TileClass& kind = classes[position];
        const Continuation version = [&] {
          body(kind.origins.size() == 1 ? Affine(kind.origins.low) : origin, kind);
        };
        if (position + 1 == classes.size()) return version();
        std::vector<loop::Guard> guards{{origin - kind.origins.low, kind.origins.size()}};
        if (kind.size < step) guards.push_back({end - origin - kind.size});
        emitter_.branch(guards, version, [&] { dispatch(position + 1); });
      };
      dispatch(0);
    });
  }

  const StageContext& context_;
  loop::Emitter& emitter_;
  const Stage& stage_;
  const Nest& nest_;
  const Extents& block_counts_;
  Extent exchange_room_;
  Access begins_;
  Access ends_;
  Point point_;
  Tile tile_;
  Places places_;
  /// A whole tile's, where they are computed outside the loops and branches of its tails.
  std::vector<loop::Register> sums_;
  int64_t first_row_ = 0;  ///< of those, in the tile at hand
  int64_t first_vector_ = 0;
};

Storage allocate_box(loop::Emitter& emitter, const Stage& stage, const Nest& nest,
                     const Access& block_numbers) {
  Access corner;
  for (size_t axis = 0; axis < stage.rank; ++axis) {
    corner.push_back(nest.spans[axis].begin.substitute(block_numbers));
  }
  const Extents box = box_of(stage, nest);
  const Extents strides = dense_strides(box);
  const Extent start = emitter.allocate(stage.dtype, element_count(box));
  return {emitter.scratch(), strides, start - flatten(corner, strides)};
}

}  // namespace

Lowered lower(const Kernel& kernel, const Schedule& schedule) {
  const std::vector<Stage> stages = stages_of(kernel);
  const Tiling tiling = resolve(stages, schedule);
  const std::vector<ValueId>& inputs = kernel.graph.inputs();

  Lowered lowered;
  lowered.packings.resize(inputs.size());
  loop::Function& function = lowered.function;
  for (const ValueId input : inputs) function.dtypes.push_back(kernel.graph[input].type.dtype);
  function.dtypes.push_back(stages.back().dtype);
  function.task_count = element_count(tiling.block_counts);
  std::ranges::copy(symbols_of(kernel), std::back_inserter(function.symbols));
  function.item_count = tiling.group;
  if (tiling.group > 1) function.item = function.variable_count++;
  loop::Emitter emitter(function);
  const Access block_numbers =
      emitter.unflatten(Affine::variable(loop::task_variable), tiling.block_counts);

  std::vector<Stream> streams = streams_of(kernel, stages, tiling);
  for (Stream& stream : streams) stream.begin = stream.begin.substitute(block_numbers);

  std::map<ValueId, Storage> storage{
      {kernel.result(), {function.result(), dense_strides(kernel.enclosing), 0}}};
  for (loop::Buffer buffer = 0; buffer < inputs.size(); ++buffer) {
    storage[inputs[buffer]] = {buffer, dense_strides(kernel.graph[inputs[buffer]].shape()), 0};
  }
  // The scratch of one dtype lies together, since GLSL gives each dtype an array of its own.
  std::set<DType> dtypes;
  for (const Stage& stage : stages) dtypes.insert({stage.dtype, stage.sum_dtype});
  Extents exchange_rooms(stages.size());
  for (const DType dtype : dtypes) {
    for (size_t position = 0; position < stages.size(); ++position) {
      const Stage& stage = stages[position];
      const Nest& nest = tiling.nests[position];
      if (stage.dtype == dtype && position + 1 < stages.size()) {
        storage[stage.result] = nest.overwrites ? storage.at(stages[*nest.overwrites].result)
                                                : allocate_box(emitter, stage, nest, block_numbers);
      }
      if (stage.sum_dtype == dtype && exchange_size(nest) > 0) {
        exchange_rooms[position] = emitter.allocate(dtype, exchange_size(nest));
      }
    }
  }
  for (size_t position = 0; position < stages.size(); ++position) {
    const Stage& stage = stages[position];
    const Nest& nest = tiling.nests[position];
    for (size_t term = 0; term < stage.terms.size(); ++term) {
      if (!nest.packed[term]) continue;
      const Read& read = stage.terms[term];
      lowered.packings[storage[read.value].buffer] = packing_of(stage, nest, read);
    }
    const StageContext context{emitter, kernel, stage, nest, storage, lowered.packings, streams};
    if (position > 0) emitter.barrier();
    NestLowering(context, tiling.block_counts, block_numbers, exchange_rooms[position]).run();
  }
  ensure(function.scratch_size.is(scratch_needed(stages, tiling)), "the space knows the scratch");
  loop::verify(function);
  return lowered;
}

}  // namespace veritune
