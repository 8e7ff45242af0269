#include "lower/local_memory.h"

#include <numeric>

#include "lower/running_sums.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

using loop::Register;

/// The most elements that an item copies at once: 16 bytes, which every GPU loads in one go.
constexpr int64_t copy_lanes = 4;

struct Factor {
  const Read& read;
  LocalLayout layout;
  int64_t base;  ///< in scratch
  int64_t gap;   ///< from there to its second copy
  loop::Buffer buffer;
  Affine source;  ///< its position in that buffer, over the stage's axes
  int lanes = 1;  ///< of a piece, which an item copies at once
  Shape pieces = {};
};

/// A piece on its way to local memory.
struct Parcel {
  loop::Address to;  ///< in the first copy
  Register value;
};

class LocalReduction {
 public:
  LocalReduction(const StageContext& context, const Places& places)
      : context_(context),
        emitter_(context.emitter),
        stage_(context.stage),
        nest_(context.nest),
        places_(places),
        zero_{stage_.terms[0].dtype},
        at_(stage_.axes.size()) {
    for (const Read& read : stage_.terms) factors_.push_back(factor_of(read));
    for (int i = 0; i < nest_.schedule.rows * nest_.schedule.vectors; ++i) {
      sums_.push_back(emitter_.literal(zero_, nest_.schedule.lanes));
    }
    for (const size_t axis : stage_.reduced) chunks_.push_back(stage_.axes[axis]);
    chunks_.back() = ceil_div(chunks_.back(), nest_.local_terms);
    const int64_t blocks = ceil_div(element_count(chunks_), chunks_in_block()).bounds().high;
    if (blocks > 1) totals_.emplace(emitter_, sums_, blocks);
  }

  std::vector<Register> run() {
    nest_.double_buffered ? alternate() : descend(0, 0);
    if (totals_) totals_->finish();
    return sums_;
  }

 private:
  Factor factor_of(const Read& read) {
    const LocalLayout layout = local_layout(stage_, nest_, read);
    const loop::Buffer buffer = context_.storage.at(read.value).buffer;
    const int64_t base = emitter_.allocate(read.dtype, layout.size);
    const int64_t gap =
        nest_.double_buffered ? emitter_.allocate(read.dtype, layout.size) - base : Extent(0);
    Factor factor{read, layout, base, gap, buffer, source_of(read, buffer), 1, layout.extents};
    if (factor.source.coefficient(layout.tile_axes.back().axis).is(1)) {
      factor.lanes = static_cast<int>(std::gcd(layout.extents.back(), copy_lanes));
      factor.pieces.back() /= factor.lanes;
    }
    return factor;
  }

  Affine source_of(const Read& read, loop::Buffer buffer) const {
    const std::optional<Packing>& packing = context_.packings[buffer];
    if (!packing) return flatten(read.access, dense_strides(read.shape));
    Access coordinates;
    for (const size_t axis : packing->axes) {
      coordinates.push_back(axis == nest_.vector_axis ? 0 : Affine::variable(axis));
    }
    coordinates.resize(packing->shape.size(), Affine::variable(nest_.vector_axis));
    return flatten(coordinates, dense_strides(packing->shape));
  }

  int64_t chunks_in_block() const { return stage_.block_length / nest_.local_terms; }

  void end_block_after(const Affine& chunk) {
    if (!totals_) return;
    const int64_t period = chunks_in_block();
    const Affine rest = chunk + 1 - emitter_.let(loop::IndexOp::div, chunk + 1, period) * period;
    emitter_.branch({{rest, 1}}, [&, &totals = *totals_] { totals.end_block(); });
  }

  /// `outer` numbers the positions of the axes further out.
  void descend(size_t level, const Affine& outer) {
    const bool is_innermost = level + 1 == stage_.reduced.size();
    emitter_.repeat(0, chunks_[level], 1, [&](const Affine& position) {
      const Affine chunk = outer * chunks_[level] + position;
      at_[stage_.reduced[level]] = position * (is_innermost ? nest_.local_terms : 1);
      if (!is_innermost) return descend(level + 1, chunk);
      for (const Factor& factor : factors_) copy(factor);
      emitter_.barrier();
      multiply(0);
      end_block_after(chunk);
      emitter_.barrier();
    });
  }

  /// One loop over all the chunks of terms. While one copy is read, the other is written, so a
  /// chunk needs one barrier only. The last turn fetches nothing, and writes zeros that nobody
  /// reads.
  void alternate() {
    const Extent count = element_count(chunks_);
    const int64_t items = tile_count(stage_, nest_);
    for (const Factor& factor : factors_) copy(factor);
    emitter_.barrier();
    emitter_.repeat(0, count, 1, [&](const Affine& chunk) {
      const Access next = emitter_.unflatten(chunk + 1, chunks_);
      for (size_t level = 0; level < next.size(); ++level) {
        at_[stage_.reduced[level]] =
            next[level] * (level + 1 == next.size() ? nest_.local_terms : 1);
      }
      const Affine side = chunk - emitter_.let(loop::IndexOp::div, chunk, 2) * 2;
      std::vector<std::pair<std::vector<loop::Guard>, Parcel>> parcels;
      for (const Factor& factor : factors_) {
        const int64_t pieces = element_count(factor.pieces);
        for (int64_t first = 0; first < pieces; first += items) {
          const Affine piece = emitter_.item() + first;
          std::vector<loop::Guard> exists;
          if (first + items > pieces) exists.push_back({piece, pieces});
          std::vector<loop::Guard> is_needed = exists;
          is_needed.push_back({chunk + 1, count});
          parcels.emplace_back(exists, fetch(factor, piece, is_needed));
          parcels.back().second.to.index += (Affine(1) - side) * factor.gap;
        }
      }
      multiply(side);
      end_block_after(chunk);
      for (const auto& [exists, parcel] : parcels) {
        emitter_.branch(exists, [&, &it = parcel] { emitter_.store(it.to, it.value); });
      }
      emitter_.barrier();
    });
  }

  /// Whether the last of the tasks or chunks has tiles beyond the end of the stage.
  bool overshoots(const TileAxis& tile_axis, const Extent& length) const {
    const int64_t covered = tile_axis.step * tile_axis.count;
    const bool is_terms = tile_axis.axis == stage_.reduced.back();
    return !exact_quotient(length, covered) ||
           (!is_terms &&
            !(nest_.spans[tile_axis.merged_axis].extent * tile_axis.scale).is(covered));
  }

  void copy(const Factor& factor) {
    emitter_.share(element_count(factor.pieces), [&](const Affine& piece) {
      const Parcel parcel = fetch(factor, piece, {});
      emitter_.store(parcel.to, parcel.value);
    });
  }

  Parcel fetch(const Factor& factor, const Affine& piece, std::vector<loop::Guard> guards) {
    const LocalLayout& layout = factor.layout;
    const size_t lane_axis = layout.tile_axes.back().axis;
    const int lanes = factor.lanes;
    Access offsets = emitter_.unflatten(piece, factor.pieces);
    offsets.back() *= lanes;
    Access at = at_;
    for (size_t i = 0; i < offsets.size(); ++i) {
      const TileAxis& tile_axis = layout.tile_axes[i];
      const bool is_terms = tile_axis.axis == stage_.reduced.back();
      const Affine position =
          (is_terms ? at_[tile_axis.axis] : places_.at(tile_axis.axis).begin) + offsets[i];
      Extent length = stage_.axes[tile_axis.axis];
      at[tile_axis.axis] = position;
      if (tile_axis.merged_axis != tile_axis.axis) {
        at[tile_axis.merged_axis] = emitter_.let(loop::IndexOp::div, position, length);
        at[tile_axis.axis] += at[tile_axis.merged_axis] * -length;
        length *= stage_.axes[tile_axis.merged_axis];
      }
      if (overshoots(tile_axis, length)) {
        guards.push_back({position, length, tile_axis.axis == lane_axis ? 1 : 0});
      }
    }
    for (size_t dimension = 0; dimension < factor.read.shape.size(); ++dimension) {
      const Affine& index = factor.read.access[dimension];
      const Extent extent = factor.read.shape[dimension];
      if (index.bounds(ranges_of(stage_.axes)).within(extent)) continue;
      guards.push_back({index.substitute(at), extent, index.coefficient(lane_axis)});
    }
    const loop::Address from{factor.buffer, factor.source.substitute(at),
                             factor.source.coefficient(lane_axis), lanes};
    return {{emitter_.scratch(), factor.base + flatten(offsets, layout.strides), 1, lanes},
            emitter_.load(lanes, from, guards, zero_)};
  }

  Fetch locate_local(const Factor& factor, const Affine& side, const Affine& term, int row,
                     int vector) const {
    const int lanes = nest_.schedule.lanes;
    Access offsets;
    for (const TileAxis& tile_axis : factor.layout.tile_axes) {
      if (tile_axis.axis == stage_.reduced.back()) {
        offsets.push_back(term);
        continue;
      }
      offsets.push_back(places_.at(tile_axis.axis).number * tile_axis.step);
      if (tile_axis.axis == nest_.row_axis) offsets.back() += row;
      if (tile_axis.axis == nest_.vector_axis) offsets.back() += int64_t{vector} * lanes;
    }
    const bool is_vector = factor.layout.tile_axes.back().axis == nest_.vector_axis;
    return {{emitter_.scratch(),
             factor.base + side * factor.gap + flatten(offsets, factor.layout.strides),
             is_vector ? 1 : 0, lanes},
            {}};
  }

  /// A whole chunk, from the first copy or the second.
  void multiply(const Affine& side) {
    emitter_.repeat(0, nest_.local_terms, nest_.schedule.unroll,
                    [&](const Affine& term) { add_products(side, term); });
  }

  void add_products(const Affine& side, const Affine& first_term) {
    const StageSchedule& tile = nest_.schedule;
    Loader load(emitter_);
    for (int step = 0; step < tile.unroll; ++step) {
      for (int fragment = 0; fragment < std::ssize(sums_); ++fragment) {
        std::vector<Register> operands;
        for (const Factor& factor : factors_) {
          operands.push_back(load(locate_local(factor, side, first_term + step,
                                               fragment / tile.vectors, fragment % tile.vectors),
                                  tile.lanes, zero_));
        }
        operands.push_back(sums_[fragment]);
        emitter_.update(sums_[fragment], loop::Op::fma, operands);
      }
    }
  }

  const StageContext& context_;
  loop::Emitter& emitter_;
  const Stage& stage_;
  const Nest& nest_;
  const Places& places_;
  Scalar zero_;
  Access at_;  ///< on the reduced axes
  std::vector<Factor> factors_;
  std::vector<Register> sums_;
  Extents chunks_;  ///< along each of the reduced axes
  std::optional<BlockedSums> totals_;
};

}  // namespace

std::vector<Register> emit_local_reduction(const StageContext& context, const Places& places) {
  return LocalReduction(context, places).run();
}

}  // namespace veritune
