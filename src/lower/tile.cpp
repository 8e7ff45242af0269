#include "lower/tile.h"

#include <algorithm>
#include <limits>

#include "graph/traits.h"
#include "loop/elementwise.h"
#include "loop/math.h"

namespace veritune {
namespace {

using loop::Register;

loop::Indirection indirection_into(const StageContext& context, Register positions, ValueId target,
                                   size_t axis) {
  return {positions, context.storage.at(target).strides[axis],
          context.kernel.graph[target].shape()[axis]};
}

/// Computes one fragment's nodes after the reduction.
class Epilogue {
 public:
  Epilogue(const StageContext& context, Loader& load, Fragment fragment,
           std::optional<Register> reduced)
      : context_(context),
        graph_(context.kernel.graph),
        load_(load),
        fragment_(std::move(fragment)) {
    if (context.stage.reduction && reduced) known_[*context.stage.reduction] = *reduced;
  }

  void compute(ValueId value) {
    if (!known_.contains(value)) known_[value] = emit(graph_[value]);
  }

  void compute(const SaturatedRounding& rounding) {
    const Register steps = operand(graph_[rounding.nodes.front()].operands[0], 0);
    const Register codes = loop::emit_saturated_rounding(context_.emitter, steps, rounding.zero,
                                                         graph_[rounding.nodes.back()].type.dtype);
    for (const ValueId value : rounding.nodes) known_[value] = codes;
  }

  void store() const {
    context_.emitter.store(destination_of(context_, fragment_), known_.at(context_.stage.result));
  }

 private:
  Register emit(const Node& node) {
    const DType dtype = node.type.dtype;
    if (const auto* view = node.as<View>()) return operand(node.operands[0], view->fill);
    if (const auto* gather = node.as<Gather>()) {
      Fetch source = locate(context_, next_read(), fragment_);
      const ValueId table = node.operands[0];
      const auto computed = known_.find(node.operands[1]);
      source.address.indirection =
          computed != known_.end()
              ? indirection_into(context_, computed->second, table, gather->axis)
              : indirection_by(context_, load_, next_read(), fragment_, table, gather->axis);
      return load_(source, fragment_.lanes, {dtype});
    }
    std::vector<Register> operands;
    operands.reserve(node.operands.size());
    for (const ValueId value : node.operands) operands.push_back(operand(value, 0));
    if (node.applies(ScalarOp::exp) && subtracts_maximum(graph_, graph_[node.operands[0]])) {
      return loop::exp_of_nonpositive({&context_.emitter, operands[0]}).number;
    }
    return loop::emit_elementwise(context_.emitter, node.as<Elementwise>()->op, operands, dtype);
  }

  Register operand(ValueId value, double fill) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    if (const auto* constant = graph_[value].as<Constant>()) {
      return load_({.outside = true}, fragment_.lanes, constant->value.element(0));
    }
    const Read& read = next_read();
    return load_(locate(context_, read, fragment_), fragment_.lanes, Scalar::of(read.dtype, fill));
  }

  /// The stage lists its reads in the order in which its nodes make them.
  const Read& next_read() { return context_.stage.others.at(reads_++); }

  const StageContext& context_;
  const Graph& graph_;
  Loader& load_;
  Fragment fragment_;
  std::map<ValueId, Register> known_;
  size_t reads_ = 0;
};

loop::Address address_in(const Storage& storage, const Access& access, const Fragment& fragment,
                         size_t vector_axis) {
  const Affine position = flatten(access, storage.strides);
  return {storage.buffer,
          storage.base + position.substitute(fragment.point.at),
          position.coefficient(vector_axis),
          fragment.active,
          {},
          fragment.mask};
}

/// Long chains overlap only if they advance together: those of loads, and those of the polynomials
/// in a transcendental function. Each of the latter holds about three registers.
size_t fragments_together(const StageContext& context) {
  if (context.stage.chases) return std::numeric_limits<size_t>::max();
  const auto is_long = [&](ValueId value) {
    const auto* each = context.kernel.graph[value].as<Elementwise>();
    return each != nullptr && ulps_of(each->op) > 0;
  };
  return !context.nest.is_shared() && std::ranges::any_of(context.stage.epilogue, is_long) ? 4 : 1;
}

}  // namespace

Register Loader::operator()(const Fetch& fetch, int lanes, Scalar fill) {
  const auto [entry, is_new] = loaded_.emplace(std::tuple(fetch, lanes, fill), 0);
  if (is_new) {
    entry->second = fetch.outside || fetch.constant
                        ? emitter_.literal(fetch.constant.value_or(fill), lanes)
                        : emitter_.load(lanes, fetch.address, fetch.guards, fill);
  }
  return entry->second;
}

Register Loader::term(const Fetch& fetch, DType dtype, int lanes, Scalar fill, bool is_native) {
  if (dtype == fill.dtype) return (*this)(fetch, lanes, fill);
  const auto [entry, is_new] = loaded_.emplace(std::tuple(fetch, lanes, fill), 0);
  if (is_new) {
    const Register narrow = (*this)(fetch, lanes, {dtype});
    entry->second = is_native
                        ? emitter_.compute(loop::Op::convert, narrow, fill.dtype)
                        : loop::emit_elementwise(emitter_, ScalarOp::cast, {narrow}, fill.dtype);
  }
  return entry->second;
}

Fetch locate(const StageContext& context, const Read& read, const Fragment& fragment,
             const std::vector<bool>& tested) {
  if (read.constant) return {.constant = read.constant};
  const size_t vector_axis = context.nest.vector_axis;
  Fetch fetch{address_in(context.storage.at(read.value), read.access, fragment, vector_axis), {}};
  for (size_t dimension = 0; read.padded && dimension < read.shape.size(); ++dimension) {
    const Affine& index = read.access[dimension];
    const Interval reach = index.bounds(fragment.point.ranges);
    const Extent extent = read.shape[dimension];
    if (reach.within(extent) || (!tested.empty() && tested[dimension])) continue;
    if (reach.misses(extent)) return {.address = {}, .guards = {}, .outside = true};
    fetch.guards.push_back(
        {index.substitute(fragment.point.at), extent, index.coefficient(vector_axis)});
  }
  // Idle lanes of a result are never stored, so a broadcast may as well fill them.
  if (!uses(read.access, vector_axis) && !context.nest.schedule.along_terms) {
    fetch.address.active = fragment.lanes;
    fetch.address.mask.reset();
  }
  return fetch;
}

std::vector<Fragment> fragments_of(const Nest& nest, const Point& row, const Affine& origin,
                                   const TileClass& kind) {
  const int lanes = nest.schedule.lanes;
  std::vector<Fragment> fragments;
  for (int64_t offset = 0; offset < kind.size; offset += lanes) {
    const auto active = static_cast<int>(std::min<int64_t>(lanes, kind.size - offset));
    Fragment& fragment = fragments.emplace_back(Fragment{row, lanes, active, offset, kind.mask});
    fragment.point.bind(nest.vector_axis, origin + offset,
                        {kind.origins.low + offset, kind.origins.high + offset + active - 1});
  }
  return fragments;
}

loop::Address destination_of(const StageContext& context, const Fragment& fragment) {
  return address_in(context.storage.at(context.stage.result), identity_access(context.stage.rank),
                    fragment, context.nest.vector_axis);
}

loop::Indirection indirection_by(const StageContext& context, Loader& load, const Read& positions,
                                 const Fragment& fragment, ValueId target, size_t axis) {
  const Fragment own = uses(positions.access, context.nest.vector_axis)
                           ? fragment
                           : Fragment{fragment.point, 1, 1, 0};
  return indirection_into(context, load(locate(context, positions, own), own.lanes, {DType::int64}),
                          target, axis);
}

void finish_tile(const StageContext& context, const Tile& tile,
                 const std::vector<Register>& reduced) {
  const Stage& stage = context.stage;
  const Nest& nest = context.nest;

  Loader load(context.emitter);
  std::vector<Epilogue> pending;
  const auto finish_pending = [&] {
    for (const ValueId value : stage.epilogue) {
      const auto rounding = saturated_rounding_at(context.kernel.graph, value);
      context.emitter.interleave(pending.size(), [&](size_t i) {
        rounding ? pending[i].compute(*rounding) : pending[i].compute(value);
      });
    }
    for (const Epilogue& epilogue : pending) epilogue.store();
    pending.clear();
  };
  const size_t together = fragments_together(context);
  size_t next = 0;
  for (const Point& row : tile.rows) {
    const std::vector<Fragment> fragments =
        nest.schedule.along_terms ? std::vector{Fragment{row, 1, 1, 0}}
                                  : fragments_of(nest, row, tile.column, tile.columns);
    for (const Fragment& fragment : fragments) {
      pending.emplace_back(context, load, fragment,
                           stage.reduction ? std::optional(reduced[next++]) : std::nullopt);
      if (pending.size() == together) finish_pending();
    }
  }
  finish_pending();
}

}  // namespace veritune
