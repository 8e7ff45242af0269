// Scatter, Prefix and Sort. Each line along the scanned axis is worked through in order, by the one
// task or item whose tile it crosses, so nothing needs a barrier or an atomic.
#include <bit>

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

  /// Heapsort, in the result itself. No two entries are equal, so it need not be stable.
  void sort() {
    const Expression next = integer(0);
    walk(length_, [&](Loader&, const Fragment& fragment) {
      emitter_.store(destination_of(context_, fragment), next.number);
      assign(next, next + 1);
    });
    const Expression root = integer(length_ / 2);
    const Expression size = integer(length_);
    emitter_.repeat(0, length_ / 2, 1, [&](const Affine&) {
      assign(root, root - 1);
      sift_down(entry_at(root), root, size);
    });
    emitter_.repeat(1, length_, 1, [&](const Affine&) {
      assign(size, size - 1);
      const Entry last = entry_at(size);
      put(size, entry_at(root).position);
      sift_down(last, root, size);
    });
  }

 private:
  struct Entry {
    Expression key;
    Expression position;
  };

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

  loop::Address in_heap(Expression index) const {
    return along(destination_of(context_, at(fragments_[0], 0)), context_.stage.result, index);
  }

  void put(Expression index, Expression position) {
    emitter_.store(in_heap(index), position.number);
  }

  Entry entry_at(Expression index) {
    const Read& keys = reads_[0];
    const Expression position{&emitter_, emitter_.load(1, in_heap(index), {}, zero_)};
    const loop::Address key =
        along(locate(context_, keys, at(fragments_[0], 0)).address, keys.value, position);
    return {{&emitter_, emitter_.load(1, key, {}, {keys.dtype})}, position};
  }

  static Expression precedes(const Entry& a, const Entry& b) {
    const Expression is_tied_ahead = equal(a.key, b.key) & less(a.position, b.position);
    return less(a.key, b.key) | is_tied_ahead;
  }

  /// It takes as many steps as the heap has levels. Once the hole has stopped, they change nothing.
  void sift_down(const Entry& entry, Expression root, Expression size) {
    const Expression hole = copy(root);
    const auto levels = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(length_)));
    emitter_.repeat(0, levels, 1, [&](const Affine&) {
      const Expression left = hole + hole + 1;
      const Expression right = left + 1;
      const Entry first = entry_at(left);
      const Entry second = entry_at(right);
      const Expression goes_right = less(right, size) & precedes(first, second);
      const Entry child{select(goes_right, second.key, first.key),
                        select(goes_right, second.position, first.position)};
      const Expression sinks = less(left, size) & precedes(entry, child);
      put(hole, select(sinks, child.position, entry.position));
      assign(hole, select(sinks, select(goes_right, right, left), hole));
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
