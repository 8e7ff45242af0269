// Scatter, Prefix and Sort. Each line along the scanned axis is worked through in order, by the one
// task or item whose tile it crosses, so nothing needs a barrier or an atomic.
#include "graph/summation.h"
#include "loop/elementwise.h"
#include "loop/expression.h"
#include "lower/running_sums.h"
#include "lower/tile.h"

namespace veritune {
namespace {

using loop::Expression;
using loop::Register;

class Scan {
 public:
  Scan(const StageContext& context, const Tile& tile, size_t axis)
      : context_(context),
        emitter_(context.emitter),
        reads_(context.stage.others),
        axis_(axis),
        length_(context.stage.axes[axis]),
        zero_{context.stage.dtype},
        fragments_(fragments_of(context.nest, tile.rows.at(0), tile.column, tile.columns)) {}

  void scatter(std::optional<ScalarOp> combiner) {
    walk(length_, [&](Loader& load, const Fragment& fragment) {
      emitter_.store(destination_of(context_, fragment), read(load, 0, fragment));
    });
    walk(reads_[2].shape[axis_], [&](Loader& load, const Fragment& fragment) {
      loop::Address place = destination_of(context_, at(fragment, 0));
      place.indirection =
          indirection_by(context_, load, reads_[1], fragment, context_.stage.result, axis_);
      Register value = read(load, 2, fragment);
      if (combiner) {
        value = emitter_.compute(loop::combining_op(*combiner, zero_.dtype),
                                 {emitter_.load(fragment.lanes, place, {}, zero_), value});
      }
      emitter_.store(place, value);
    });
  }

  void prefix(ScalarOp combiner) {
    if (combiner == ScalarOp::add && is_float(zero_.dtype) && !surely_at_most(length_, sum_block)) {
      return compensated_prefix();
    }
    std::map<int64_t, Register> totals;
    for (const Fragment& fragment : fragments_) {
      totals[fragment.offset] =
          emitter_.literal(Scalar::of(zero_.dtype, identity_of(combiner)), fragment.lanes);
    }
    walk(length_, [&](Loader& load, const Fragment& fragment) {
      const Register total = totals.at(fragment.offset);
      emitter_.update(total, loop::combining_op(combiner, zero_.dtype),
                      {total, read(load, 0, fragment)});
      emitter_.store(destination_of(context_, fragment), total);
    });
  }

  /// A merge sort from the bottom up, in the result itself. Each pass reads positions from the
  /// elements' lower halves, and writes them into the upper ones.
  void sort() {
    const int64_t whole = int64_t{length_} / first_run * first_run;
    const Expression start = integer(0);
    emitter_.repeat(0, whole, first_run, [&](const Affine& first) {
      rank_run(first, start, first_run);
      assign(start, start + first_run);
    });
    rank_run(whole, start, int64_t{length_} - whole);
    const Expression run = integer(first_run);
    emitter_.repeat(0, merge_passes(context_.stage), 1, [&](const Affine&) {
      merge_runs(run);
      for_each_place([&](Expression place) { put(place, slot_at(place) >> half_bits); });
      assign(run, run + run);
    });
  }

 private:
  static constexpr int half_bits = 32;
  static_assert(max_elements <= int64_t{1} << (half_bits - 1));

  /// Every term is compensated, since sums of positive terms could fall where a block ends.
  void compensated_prefix() {
    std::map<int64_t, RunningSum> sums;
    for (const Fragment& fragment : fragments_) {
      sums.try_emplace(fragment.offset,
                       Expression{&emitter_, emitter_.literal(zero_, fragment.lanes)}, true);
    }
    walk(length_, [&](Loader& load, const Fragment& fragment) {
      const RunningSum& sum = sums.at(fragment.offset);
      sum.add({&emitter_, read(load, 0, fragment)});
      emitter_.store(destination_of(context_, fragment), sum.total().number);
    });
  }

  Fragment at(Fragment fragment, const Affine& position) const {
    fragment.point.at[axis_] = position;
    return fragment;
  }

  /// The tile's fragments take each step together.
  void walk(const Extent& steps, const std::function<void(Loader&, const Fragment&)>& visit) {
    emitter_.repeat(0, steps, 1, [&](const Affine& position) {
      Loader load(emitter_);
      for (const Fragment& fragment : fragments_) visit(load, at(fragment, position));
    });
  }

  Register read(Loader& load, size_t operand, const Fragment& fragment) const {
    return load(locate(context_, reads_[operand], fragment), fragment.lanes, zero_);
  }

  Expression integer(int64_t value) { return {&emitter_, emitter_.literal(Scalar::of(value), 1)}; }

  /// An element of the one line that a sort's tile has.
  loop::Address along(loop::Address start, ValueId value, Expression index) const {
    start.indirection = {index.number, context_.storage.at(value).strides[axis_], length_};
    return start;
  }

  loop::Address in_result(Expression place) const {
    return along(destination_of(context_, at(fragments_[0], 0)), context_.stage.result, place);
  }

  void for_each_place(const std::function<void(Expression)>& visit) {
    const Expression place = integer(0);
    emitter_.repeat(0, length_, 1, [&](const Affine&) {
      visit(place);
      assign(place, place + 1);
    });
  }

  void put(Expression place, Expression slot) { emitter_.store(in_result(place), slot.number); }

  Expression slot_at(Expression place) {
    return {&emitter_, emitter_.load(1, in_result(place), {}, zero_)};
  }

  Expression position_at(Expression place) {
    return slot_at(place) & ((int64_t{1} << half_bits) - 1);
  }

  Expression key_at(Expression position) {
    const Read& keys = reads_[0];
    const loop::Address start = locate(context_, keys, at(fragments_[0], 0)).address;
    return {&emitter_, emitter_.load(1, along(start, keys.value, position), {}, {keys.dtype})};
  }

  /// Sorts `count` elements by comparing each with each. Unlike the steps of a merge, these do not
  /// wait for one another. `start` holds the value of `first`.
  void rank_run(const Affine& first, Expression start, int64_t count) {
    std::vector<Expression> keys;
    std::vector<Expression> ranks;
    Loader load(emitter_);
    for (int64_t i = 0; i < count; ++i) {
      const Fetch key = locate(context_, reads_[0], at(fragments_[0], first + i));
      keys.push_back({&emitter_, load(key, 1, {reads_[0].dtype})});
      ranks.push_back(start + i);
    }
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t later = i + 1; later < count; ++later) {
        const Expression overtakes = convert(less(keys[later], keys[i]), DType::int64);
        ranks[i] = ranks[i] + overtakes;
        ranks[later] = ranks[later] - overtakes;
      }
      put(ranks[i], start + i);
    }
  }

  /// Merges each pair of sorted runs of that length. It has no branch, so no guess can fail.
  void merge_runs(Expression run) {
    const Expression left = integer(0);
    const Expression middle = integer(0);
    const Expression end = integer(0);
    for_each_place([&](Expression place) {
      const Expression starts_pair = equal(place, end);
      assign(left, select(starts_pair, place, left));
      assign(middle, select(starts_pair, min(place + run, int64_t{length_}), middle));
      assign(end, select(starts_pair, min(middle + run, int64_t{length_}), end));
      const Expression right = middle + place - left;
      const Expression first = position_at(left);
      const Expression second = position_at(right);
      const Expression first_key = key_at(first);
      const Expression is_ahead = less(key_at(second), first_key);
      const Expression may_take = less(right, end);
      const Expression takes_right = (is_ahead & may_take) | equal(left, middle);
      const Expression taken = select(takes_right, second, first) << half_bits;
      put(place, position_at(place) | taken);
      assign(left, select(takes_right, left, left + 1));
    });
  }

  const StageContext& context_;
  loop::Emitter& emitter_;
  const std::vector<Read>& reads_;
  size_t axis_;
  Extent length_;
  Scalar zero_;
  std::vector<Fragment> fragments_;
};

}  // namespace

void scan_tile(const StageContext& context, const Tile& tile, size_t axis) {
  const Node& node = context.kernel.graph[context.stage.result];
  Scan scan(context, tile, axis);
  if (const auto* scatter = node.as<Scatter>()) return scan.scatter(scatter->combiner);
  if (const auto* prefix = node.as<Prefix>()) return scan.prefix(prefix->combiner);
  scan.sort();
}

}  // namespace veritune
