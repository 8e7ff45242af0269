// The loops inside a register tile, which add its terms into accumulators.
//
// Padding costs nothing where a term may be left out. A test that all rows share becomes a branch
// around the inner loops; an axis whose test differs between rows is unrolled in border tiles, so
// that the outcome is known. Only what remains becomes a guarded load.
#include <algorithm>
#include <map>
#include <utility>

#include "graph/kernel/windows.h"
#include "loop/elementwise.h"
#include "lower/dots.h"
#include "lower/running_sums.h"
#include "lower/tile.h"
#include "support/arithmetic.h"

namespace veritune {
namespace {

using loop::Register;

/// The elements of a stream that one term fetches at most.
constexpr int64_t most_streamed = 64;

/// The elements in a line of the cache.
int64_t line_of(DType dtype) {
  return 4 * cache_line / static_cast<int64_t>(size_of(dtype));
}

bool keeps_steps_in_order(const std::vector<Term>& terms) {
  std::map<Register, size_t> last_steps;
  return std::ranges::all_of(terms, [&](const Term& term) {
    return std::exchange(last_steps[term.accumulator], term.step) <= term.step;
  });
}

class Reduction {
 public:
  Reduction(const StageContext& context, const Tile& tile)
      : context_(context),
        emitter_(context.emitter),
        stage_(context.stage),
        nest_(context.nest),
        tile_(tile),
        rows_(tile.rows),
        // Adding to -0 changes nothing, so that a table's first term costs no addition.
        identity_(Scalar::of(stage_.sum_dtype, stage_.table ? -0.0 : identity_of(stage_.combiner))),
        combine_(loop::combining_op(stage_.combiner, identity_.dtype)),
        blocks_(sum_blocks_of(stage_, nest_)) {
    const int lanes = nest_.schedule.lanes;
    vectors_ =
        nest_.schedule.along_terms ? nest_.schedule.vectors : ceil_div(tile.columns.size, lanes);
    for (size_t i = 0; i < rows_.size() * vectors_; ++i) {
      accumulators_.push_back(emitter_.literal(identity_, lanes));
    }
    if (blocks_) totals_.emplace(emitter_, accumulators_, blocks_->count);
    if (nest_.schedule.stream) {
      own_panel_ = emitter_.let(loop::IndexOp::div, tile.column - tile.first_column, nest_.width());
    }
    for (const Read& read : stage_.terms) tested_.emplace_back(read.shape.size());
    if (!nest_.schedule.along_terms) {
      const Interval& origins = tile.columns.origins;
      bind(nest_.vector_axis, tile.column, {origins.low, origins.high + tile.columns.size - 1});
    }
  }

  std::vector<Register> run() {
    test_then_descend(0);
    if (totals_) totals_->finish();
    if (!nest_.schedule.along_terms) return accumulators_;
    std::vector<Register> totals;
    for (size_t row = 0; row < rows_.size(); ++row) totals.push_back(across_lanes(row));
    return totals;
  }

 private:
  void bind(size_t axis, const Affine& position, const Interval& range) {
    for (Point& row : rows_) row.bind(axis, position, range);
  }

  bool differs_within_tile(const Affine& index) const {
    // Along an open axis, unrolling cannot tell where a single row lies, but a branch can.
    const bool has_rows = rows_.size() > 1 || !stage_.axes[nest_.row_axis].is_open();
    return index.uses(nest_.vector_axis) ||
           (has_rows && (index.uses(nest_.row_axis) || index.uses(nest_.merged_axis)));
  }

  /// Calls `visit(term, dimension)` for each index that may still be outside in some row.
  template <class Visit>
  void for_each_open_index(Visit visit) const {
    for (size_t term = 0; term < stage_.terms.size(); ++term) {
      const Read& read = stage_.terms[term];
      for (size_t dimension = 0; read.skippable && dimension < read.shape.size(); ++dimension) {
        const auto inside = [&](const Point& row) {
          return read.access[dimension].bounds(row.ranges).within(read.shape[dimension]);
        };
        if (!tested_[term][dimension] && !std::ranges::all_of(rows_, inside)) {
          visit(term, dimension);
        }
      }
    }
  }

  /// Tests the shared indices that depend on no loop from `level` inwards.
  void test_then_descend(size_t level) {
    const std::vector<std::vector<bool>> outer_tests = tested_;
    std::vector<loop::Guard> guards;
    for_each_open_index([&](size_t term, size_t dimension) {
      const Affine& index = stage_.terms[term].access[dimension];
      const auto is_used = [&](size_t axis) { return index.uses(axis); };
      if (differs_within_tile(index) ||
          std::ranges::any_of(std::span(stage_.reduced).subspan(level), is_used)) {
        return;
      }
      guards.push_back({index.substitute(rows_[0].at), stage_.terms[term].shape[dimension]});
      tested_[term][dimension] = true;
    });
    emitter_.branch(guards, [&] { descend(level); });
    tested_ = outer_tests;
  }

  bool unrolls_for_padding(size_t axis) const {
    bool pays = false;
    for_each_open_index([&](size_t term, size_t dimension) {
      const Affine& index = stage_.terms[term].access[dimension];
      pays = pays || (index.uses(axis) && differs_within_tile(index));
    });
    return pays && stage_.axes[axis] <= longest_unrolled_window &&
           border_strategy(nest_, nest_.row_axis) == BorderStrategy::peel;
  }

  void descend(size_t level) {
    if (level == stage_.reduced.size()) return add_terms({rows_});
    const size_t axis = stage_.reduced[level];
    if (stage_.axes[axis].is_open() || parts_along(level) > 1) return descend_in_loops(level);
    const TileClass whole{stage_.axes[axis], {0, 0}};
    const bool unrolls = unrolls_for_padding(axis);
    if (blocks_ && totals_ && blocks_->axis == axis) {
      loop_and_peel(emitter_, 0, whole, blocks_->length, unrolls,
                    [&](const Affine& at, const TileClass& block) {
                      add_range(level, at, block, unrolls);
                      totals_->end_block();
                    });
    } else {
      add_range(level, 0, whole, unrolls);
    }
    bind(axis, 0, {0, whole.size - 1});
  }

  int64_t parts_along(size_t level) const {
    return stage_.reduced[level] == nest_.split_axis ? nest_.schedule.split : 1;
  }

  /// For an axis whose tail cannot be peeled, since its length is open or differs between items.
  void descend_in_loops(size_t level) {
    const size_t axis = stage_.reduced[level];
    const Extent end = stage_.axes[axis];
    const bool has_blocks = blocks_ && blocks_->axis == axis;
    const int64_t parts = parts_along(level);
    const auto add_own = [&](const Affine& origin, const Extent& length) {
      const int64_t unit = is_in_lanes(level) ? nest_.schedule.lanes : 1;
      loop_and_mask(emitter_, {origin, length, end}, chunk_size(level), unit,
                    {parts > 1 ? tile_.part : 0, parts},
                    [&](const Affine& at, const TileClass& chunk) {
                      add_chunk(level, at, chunk, chunk.size == 1 && !is_in_lanes(level));
                    });
    };
    Extent rest = 0;
    if (blocks_ && totals_ && has_blocks) {
      const int64_t length = blocks_->length;
      rest = floor_div(end, length) * length;
      emitter_.repeat(0, rest, length, [&](const Affine& at) {
        parts > 1 ? add_own(at, length) : add_range(level, at, {length, {0, end - length}}, false);
        totals_->end_block();
      });
    }
    add_own(rest, end - rest);
    // The last block of all may stay in the accumulators, unless zeros after it must change no bit.
    if (totals_ && has_blocks && (level > 0 || stage_.partials > 0)) totals_->end_block();
    bind(axis, 0, {0, end - 1});
  }

  bool is_in_lanes(size_t level) const {
    return nest_.schedule.along_terms && level + 1 == stage_.reduced.size();
  }

  /// The terms that one trip of a level's loop takes.
  int64_t chunk_size(size_t level) const {
    if (level + 1 < stage_.reduced.size()) return 1;
    return is_in_lanes(level) ? nest_.width() : nest_.schedule.unroll * nest_.terms_per_step;
  }

  /// The terms of a range of one reduced axis, and of all those inside it.
  void add_range(size_t level, const Affine& origin, const TileClass& range, bool unrolls) {
    const bool descends = level + 1 < stage_.reduced.size() ||
                          !(is_in_lanes(level) || unrolls || chunk_size(level) > 1);
    const bool is_one_chunk = !descends && unrolls && !is_in_lanes(level);
    // A row of one head is too short to pay for a loop.
    const bool is_short =
        is_in_lanes(level) && stage_.terms.size() == 2 && stage_.partials > 1 && range.size <= 128;
    loop_and_peel(emitter_, origin, range, is_one_chunk ? range.size : chunk_size(level),
                  (descends && unrolls) || is_short, [&](const Affine& at, const TileClass& chunk) {
                    add_chunk(level, at, chunk, descends);
                  });
  }

  void add_chunk(size_t level, const Affine& at, const TileClass& chunk, bool descends) {
    const size_t axis = stage_.reduced[level];
    if (descends) {
      bind(axis, at, chunk.origins);
      return test_then_descend(level + 1);
    }
    std::vector<std::vector<Point>> steps;
    for (int64_t step = 0; step < (is_in_lanes(level) ? 1 : chunk.size);
         step += nest_.terms_per_step) {
      bind(axis, at + step, {chunk.origins.low + step, chunk.origins.high + step});
      steps.push_back(rows_);
    }
    add_terms(steps, chunk);
  }

  /// Straight-line code for each step, row and vector.
  void add_terms(const std::vector<std::vector<Point>>& steps, const TileClass& chunk = {}) {
    std::vector<Term> terms;
    for (size_t step = 0; step < steps.size(); ++step) {
      for (size_t row = 0; row < rows_.size(); ++row) {
        const Point& point = steps[step][row];
        const std::vector<Fragment> fragments =
            fragments_of(nest_, point, point.at[nest_.vector_axis],
                         nest_.schedule.along_terms ? chunk : tile_.columns);
        for (size_t vector = 0; vector < fragments.size(); ++vector) {
          if (auto factors = factors_of(fragments[vector])) {
            terms.push_back({accumulators_[row * vectors_ + vector], *factors, step, vector});
          }
        }
      }
    }
    order_for_few_registers(terms);
    if (nest_.terms_per_step > 1 || stage_.has_nibbles) {
      add_dots(context_, terms);
    } else {
      Loader load(emitter_);
      for (const Term& term : terms) add_term(load, term);
    }
    const int64_t count = std::ssize(steps) * nest_.terms_per_step;
    prefetch_cache(terms);
    if (nest_.schedule.prefetch && stage_.has_nibbles) {
      prefetch_next_blocks(terms[0].factors[1].address, count);
    } else if (nest_.schedule.prefetch) {
      prefetch_next_panel(steps[0][0], count);
    }
    if (nest_.schedule.stream) prefetch_streams(steps[0][0], count);
  }

  void add_term(Loader& load, const Term& term) {
    std::vector<Register> operands;
    for (const Fetch& factor : term.factors) {
      const DType dtype = stage_.terms[operands.size()].dtype;
      // Only a processor is given float16 weights beside float32.
      const bool is_native = dtype == DType::float16 && stage_.terms[0].dtype == DType::float32;
      operands.push_back(load.term(factor, dtype, nest_.schedule.lanes, identity_, is_native));
    }
    operands.push_back(term.accumulator);
    emitter_.update(term.accumulator, term.factors.size() == 2 ? loop::Op::fma : combine_,
                    operands);
  }

  std::optional<std::vector<Fetch>> factors_of(const Fragment& fragment) const {
    std::vector<Fetch> factors;
    for (size_t term = 0; term < stage_.terms.size(); ++term) {
      const Read& read = stage_.terms[term];
      if (term == 1 && stage_.table) {
        const Affine entry =
            flatten(substitute(read.access, fragment.point.at), dense_strides(read.shape));
        ensure(entry.is_constant(), "a table is unrolled");
        if (stage_.table->at(entry.constant()) == 0) return std::nullopt;
        factors.push_back({.constant = stage_.table->element(entry.constant())});
        continue;
      }
      factors.push_back(nest_.packed[term] ? locate_packed(read, fragment)
                                           : locate(context_, read, fragment, tested_[term]));
      if (factors.back().outside && read.skippable) return std::nullopt;
    }
    return factors;
  }

  const Packing& packing(const Read& read) const {
    const std::optional<Packing>& found = context_.packings[context_.storage.at(read.value).buffer];
    if (!found) throw InternalError("a packed weight has no packing");
    return *found;
  }

  Fetch locate_packed(const Read& read, const Fragment& fragment) const {
    const Packing& layout = packing(read);
    const bool in_panels = layout.axes.size() < layout.shape.size();
    Access coordinates;
    for (const size_t axis : layout.axes) {
      coordinates.push_back(in_panels && axis == nest_.vector_axis ? tile_.panel
                                                                   : fragment.point.at[axis]);
    }
    if (in_panels) coordinates.push_back((nest_.is_shared() ? tile_.column : 0) + fragment.offset);
    Extents strides = dense_strides(layout.shape);
    if (nest_.terms_per_step > 1) {
      // The coordinate counts terms, and the dimension steps.
      strides.pop_back();
      strides.end()[-2] = strides.end()[-2] / nest_.terms_per_step;
    }
    return {{context_.storage.at(read.value).buffer,
             flatten(coordinates, strides),
             uses(read.access, nest_.vector_axis) ? 1 : 0,
             nest_.schedule.along_terms ? fragment.active : fragment.lanes,
             {},
             nest_.schedule.along_terms ? fragment.mask : std::nullopt},
            {}};
  }

  /// Each load should die soon after it is made.
  void order_for_few_registers(std::vector<Term>& terms) const {
    const Access& first = stage_.terms[0].access;
    if (uses(first, nest_.vector_axis) && !nest_.schedule.along_terms) {
      // A sliding window: finish with each element before loading the next.
      std::vector<Term> sorted = terms;
      std::ranges::stable_sort(sorted, {}, [](const Term& term) {
        return std::pair(term.vector, term.factors[0].address.index.constant().form());
      });
      if (stage_.partials == 0 || keeps_steps_in_order(sorted)) terms = std::move(sorted);
    } else if (vectors_ > rows_.size()) {
      std::ranges::stable_sort(terms, {},
                               [](const Term& term) { return std::pair(term.step, term.vector); });
    }
  }

  /// How many of a tile's terms come before a point, and how many there are.
  std::pair<Affine, int64_t> progress_at(const Point& point) const {
    Affine done;
    int64_t total = 1;
    for (const size_t axis : stage_.reduced) {
      done = done * stage_.axes[axis] + point.at[axis];
      total *= stage_.axes[axis];
    }
    return {done, total};
  }

  /// Where to start fetching `length` elements, so as to end inside a buffer of that size. No TLB
  /// remembers that a page is missing, so each prefetch from one can take a hundred cycles.
  /// It pays once per tile. A prefetch that only runs a few lines ahead does without.
  Affine kept_inside(const Affine& start, int64_t length, const Extent& size) {
    return emitter_.let(loop::IndexOp::min, start, size - length);
  }

  /// All the terms of all the task's tiles share each stream between them.
  void prefetch_streams(const Point& point, int64_t steps) {
    const auto [done, total] = progress_at(point);
    const int64_t panels = ceil_div(nest_.spans[nest_.vector_axis].extent, nest_.width());
    const Affine tile = nest_.schedule.vectors_outer ? own_panel_ * tile_.pass_count + tile_.pass
                                                     : tile_.pass * panels + own_panel_;
    for (const Stream& stream : context_.streams) {
      const int64_t per_tile = ceil_div(stream.length, panels * tile_.pass_count);
      const int64_t share = std::min(ceil_div(per_tile, total), most_streamed);
      if (total * share > stream.size.typical()) continue;
      const Affine next =
          kept_inside(stream.begin + tile * per_tile, total * share, stream.size) + done * share;
      for (int64_t offset = 0; offset < share * steps;
           offset += line_of(context_.kernel.graph[stream.value].type.dtype)) {
        emitter_.prefetch(context_.storage.at(stream.value).buffer, next + offset);
      }
    }
  }

  /// A cache has its positions outermost, so one head's lie too far apart for the processor to
  /// foresee them.
  void prefetch_cache(const std::vector<Term>& terms) {
    constexpr int64_t positions_ahead = 16;
    if (stage_.terms.size() != 2 || nest_.is_shared() || stage_.has_bytes) return;
    const Read& read = stage_.terms[1];
    if (read.shape.size() < 3 || !read.shape[0].is_open() || read.access[0].terms().size() != 1) {
      return;
    }
    const size_t axis = read.access[0].terms()[0].variable;
    if (axis < stage_.rank && uses(stage_.terms[0].access, axis)) return;
    const Extent ahead = context_.storage.at(read.value).strides[0] * positions_ahead;
    std::set<Affine> fetched;
    for (const Term& term : terms) {
      const loop::Address& at = term.factors[1].address;
      const bool starts_line = term.vector * nest_.schedule.lanes % line_of(read.dtype) == 0;
      if (starts_line && at.lane_stride.is(1) && fetched.insert(at.index).second) {
        emitter_.prefetch(at.buffer, at.index + ahead);
      }
    }
  }

  /// Blocks of nibbles are read in the order in which they lie, and a step passes over each once.
  void prefetch_next_blocks(const loop::Address& first, int64_t steps) {
    constexpr int64_t bytes_ahead = 4096;
    for (int64_t offset = 0; offset < nest_.width() * steps; offset += line_of(DType::uint8)) {
      emitter_.prefetch(first.buffer, first.index + bytes_ahead + offset);
    }
  }

  /// The passes over this panel share the next one between them.
  void prefetch_next_panel(const Point& point, int64_t steps) {
    const auto [done, total] = progress_at(point);
    const int64_t share = ceil_div(nest_.width(), tile_.pass_count);
    for (size_t term = 0; term < stage_.terms.size(); ++term) {
      const Read& read = stage_.terms[term];
      if (!nest_.packed[term] || !uses(read.access, nest_.vector_axis)) continue;
      Fragment start{point, 1, 1, 0};
      for (const size_t axis : stage_.reduced) start.point.at[axis] = 0;
      const loop::Address panel = locate_packed(read, start).address;
      const Affine wanted = panel.index + total * nest_.width() + tile_.pass * total * share;
      const int64_t size = element_count(packing_of(stage_, nest_, read).shape);
      const Affine next = kept_inside(wanted, total * share, size) + done * share;
      for (int64_t offset = 0; offset < share * steps; offset += line_of(read.dtype)) {
        emitter_.prefetch(panel.buffer, next + offset);
      }
    }
  }

  Register across_lanes(size_t row) {
    Register total = accumulators_[row * vectors_];
    for (size_t vector = 1; vector < vectors_; ++vector) {
      total = emitter_.compute(combine_, {total, accumulators_[row * vectors_ + vector]});
    }
    while (emitter_.lanes(total) > 1) {
      total = emitter_.compute(combine_, {emitter_.compute(loop::Op::low_half, {total}),
                                          emitter_.compute(loop::Op::high_half, {total})});
    }
    return total;
  }

  const StageContext& context_;
  loop::Emitter& emitter_;
  const Stage& stage_;
  const Nest& nest_;
  const Tile& tile_;
  std::vector<Point> rows_;
  Scalar identity_;
  loop::Op combine_;
  std::optional<SumBlocks> blocks_;
  std::optional<BlockedSums> totals_;
  size_t vectors_ = 1;
  Affine own_panel_;  ///< among the task's
  std::vector<Register> accumulators_;
  std::vector<std::vector<bool>> tested_;  ///< by term and dimension, in an enclosing branch
};

}  // namespace

std::vector<Register> emit_reduction(const StageContext& context, const Tile& tile) {
  return Reduction(context, tile).run();
}

}  // namespace veritune
