#include "schedule/staging.h"

#include <algorithm>
#include <numeric>

namespace veritune {
namespace {

using loop::Register;

/// The most elements that an item copies at once: 16 bytes, which every GPU loads in one go.
constexpr int64_t copy_lanes = 4;

struct Factor {
  const Read& read;
  StagedLayout layout;
  int64_t base;  ///< in scratch
  loop::Buffer buffer;
  Affine source;  ///< its position in that buffer, over the stage's axes
};

class StagedReduction {
 public:
  StagedReduction(const StageContext& context, const Places& places)
      : context_(context),
        emitter_(context.emitter),
        stage_(context.stage),
        nest_(context.nest),
        places_(places),
        zero_{stage_.terms[0].dtype},
        at_(stage_.axes.size()) {
    for (const Read& read : stage_.terms) {
      const StagedLayout layout = staged_layout(stage_, nest_, read);
      const loop::Buffer buffer = context.storage.at(read.value).buffer;
      factors_.push_back({read, layout, emitter_.allocate(read.dtype, layout.size), buffer,
                          source_of(read, buffer)});
    }
    for (int i = 0; i < nest_.schedule.rows * nest_.schedule.vectors; ++i) {
      sums_.push_back(emitter_.literal(zero_, nest_.schedule.lanes));
    }
  }

  std::vector<Register> run() {
    descend(0);
    return sums_;
  }

 private:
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

  void descend(size_t level) {
    const size_t axis = stage_.reduced[level];
    const bool is_innermost = level + 1 == stage_.reduced.size();
    emitter_.repeat(0, stage_.axes[axis], is_innermost ? nest_.staging : 1,
                    [&](const Affine& position) {
                      at_[axis] = position;
                      if (!is_innermost) return descend(level + 1);
                      for (const Factor& factor : factors_) copy(factor);
                      emitter_.barrier();
                      emitter_.repeat(0, nest_.staging, nest_.schedule.unroll,
                                      [&](const Affine& term) { multiply(term); });
                      emitter_.barrier();
                    });
  }

  /// Whether the last of the tasks or chunks has tiles beyond the end of this ruler's axes.
  bool overshoots(const Ruler& ruler, int64_t length) const {
    const int64_t covered = ruler.step * ruler.count;
    const bool is_terms = ruler.axis == stage_.reduced.back();
    return length % covered != 0 ||
           (!is_terms && covered != nest_.spans[ruler.merged_axis].extent * ruler.scale);
  }

  void copy(const Factor& factor) {
    const StagedLayout& layout = factor.layout;
    const size_t lane_axis = layout.rulers.back().axis;
    const int64_t stride = factor.source.coefficient(lane_axis);
    const auto lanes =
        static_cast<int>(stride == 1 ? std::gcd(layout.extents.back(), copy_lanes) : 1);
    Shape pieces = layout.extents;
    pieces.back() /= lanes;
    emitter_.share(element_count(pieces), [&](const Affine& piece) {
      Access offsets = emitter_.unflatten(piece, pieces);
      offsets.back() *= lanes;
      Access at = at_;
      std::vector<loop::Guard> guards;
      for (size_t i = 0; i < offsets.size(); ++i) {
        const Ruler& ruler = layout.rulers[i];
        const bool is_terms = ruler.axis == stage_.reduced.back();
        const Affine position =
            (is_terms ? at_[ruler.axis] : places_.at(ruler.axis).begin) + offsets[i];
        int64_t length = stage_.axes[ruler.axis];
        at[ruler.axis] = position;
        if (ruler.merged_axis != ruler.axis) {
          at[ruler.merged_axis] = emitter_.let(loop::IndexOp::div, position, length);
          at[ruler.axis] += at[ruler.merged_axis] * -length;
          length *= stage_.axes[ruler.merged_axis];
        }
        if (overshoots(ruler, length)) {
          guards.push_back({position, length, ruler.axis == lane_axis ? 1 : 0});
        }
      }
      for (size_t dimension = 0; dimension < factor.read.shape.size(); ++dimension) {
        const Affine& index = factor.read.access[dimension];
        const int64_t extent = factor.read.shape[dimension];
        if (index.bounds(ranges_of(stage_.axes)).within(extent)) continue;
        guards.push_back({index.substitute(at), extent, index.coefficient(lane_axis)});
      }
      emitter_.store(
          {emitter_.scratch(), factor.base + flatten(offsets, layout.strides), 1, lanes},
          emitter_.load(lanes, {factor.buffer, factor.source.substitute(at), stride, lanes}, guards,
                        zero_));
    });
  }

  Fetch locate_staged(const Factor& factor, const Affine& term, int row, int vector) const {
    const int lanes = nest_.schedule.lanes;
    Access offsets;
    for (const Ruler& ruler : factor.layout.rulers) {
      if (ruler.axis == stage_.reduced.back()) {
        offsets.push_back(term);
        continue;
      }
      offsets.push_back(places_.at(ruler.axis).number * ruler.step);
      if (ruler.axis == nest_.row_axis) offsets.back() += row;
      if (ruler.axis == nest_.vector_axis) offsets.back() += int64_t{vector} * lanes;
    }
    const bool is_vector = factor.layout.rulers.back().axis == nest_.vector_axis;
    return {{emitter_.scratch(), factor.base + flatten(offsets, factor.layout.strides),
             is_vector ? 1 : 0, lanes},
            {}};
  }

  void multiply(const Affine& first_term) {
    const StageSchedule& tile = nest_.schedule;
    Loader load(emitter_);
    for (int step = 0; step < tile.unroll; ++step) {
      for (int slot = 0; slot < std::ssize(sums_); ++slot) {
        std::vector<Register> operands;
        for (const Factor& factor : factors_) {
          operands.push_back(load(
              locate_staged(factor, first_term + step, slot / tile.vectors, slot % tile.vectors),
              tile.lanes, zero_));
        }
        operands.push_back(sums_[slot]);
        emitter_.update(sums_[slot], loop::Op::fma, operands);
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
};

}  // namespace

std::vector<Register> emit_staged_reduction(const StageContext& context, const Places& places) {
  return StagedReduction(context, places).run();
}

}  // namespace veritune
