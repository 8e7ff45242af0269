#include "schedule/tile.h"

#include <algorithm>
#include <bit>

#include "loop/math.h"

namespace veritune {
namespace {

using loop::Register;

/// Computes one slot's nodes after the reduction.
class Epilogue {
 public:
  Epilogue(const StageContext& context, Loader& load, const Slot& slot)
      : context_(context), graph_(context.kernel.graph), load_(load), slot_(slot) {}

  Register run(std::optional<Register> reduced) {
    const Stage& stage = context_.stage;
    if (stage.reduction && reduced) known_[*stage.reduction] = *reduced;
    for (const ValueId value : stage.epilogue) known_[value] = emit(graph_[value]);
    return known_.at(stage.result);
  }

 private:
  Register emit(const Node& node) {
    if (const auto* view = node.as<View>()) return read_next(view->fill);
    std::vector<Register> operands;
    for (const ValueId operand : node.operands) {
      if (const auto found = known_.find(operand); found != known_.end()) {
        operands.push_back(found->second);
      } else if (const std::optional<double> number = scalar_of(graph_[operand])) {
        operands.push_back(
            load_({.address = {}, .guards = {}, .outside = true}, slot_.lanes, *number));
      } else {
        operands.push_back(read_next(0));
      }
    }
    const Function function = node.as<Elementwise>()->function;
    if (function == Function::cast) return operands[0];
    if (function == Function::exp) return loop::emit_exp(context_.emitter, operands[0]);
    return context_.emitter.compute(op_of(function), operands);
  }

  /// The stage lists its reads in the order in which its nodes make them.
  Register read_next(double fill) {
    return load_(locate(context_, context_.stage.others.at(reads_++), slot_), slot_.lanes, fill);
  }

  const StageContext& context_;
  const Graph& graph_;
  Loader& load_;
  const Slot& slot_;
  std::map<ValueId, Register> known_;
  size_t reads_ = 0;
};

loop::Address address_in(const Storage& storage, const Access& access, const Slot& slot,
                         size_t vector_axis) {
  const Affine position = flatten(access, storage.strides);
  return {storage.buffer, storage.base + position.substitute(slot.point.at),
          position.coefficient(vector_axis), slot.active};
}

}  // namespace

Register Loader::operator()(const Fetch& fetch, int lanes, double fill) {
  const auto [entry, is_new] = loaded_.emplace(std::pair(fetch, std::bit_cast<uint64_t>(fill)), 0);
  if (is_new) {
    const auto value = static_cast<float>(fill);
    entry->second = fetch.outside ? emitter_.literal(value, lanes)
                                  : emitter_.load(lanes, fetch.address, fetch.guards, value);
  }
  return entry->second;
}

Fetch locate(const StageContext& context, const Read& read, const Slot& slot,
             const std::vector<bool>& tested) {
  const size_t vector_axis = context.nest.vector_axis;
  Fetch fetch{address_in(context.storage.at(read.value), read.access, slot, vector_axis), {}};
  for (size_t dimension = 0; read.padded && dimension < read.shape.size(); ++dimension) {
    const Affine& index = read.access[dimension];
    const Interval reach = index.bounds(slot.point.ranges);
    const int64_t extent = read.shape[dimension];
    if (reach.within(extent) || (!tested.empty() && tested[dimension])) continue;
    if (reach.misses(extent)) return {.address = {}, .guards = {}, .outside = true};
    fetch.guards.push_back(
        {index.substitute(slot.point.at), extent, index.coefficient(vector_axis)});
  }
  // Idle lanes of a result are never stored, so a broadcast may as well fill them.
  if (!uses(read.access, vector_axis) && !context.nest.schedule.along_terms) {
    fetch.address.active = slot.lanes;
  }
  return fetch;
}

std::vector<Slot> slots_of(const Nest& nest, const Point& row, const Affine& origin,
                           const TileClass& kind) {
  const int lanes = nest.schedule.lanes;
  std::vector<Slot> slots;
  for (int64_t offset = 0; offset < kind.size; offset += lanes) {
    const auto active = static_cast<int>(std::min<int64_t>(lanes, kind.size - offset));
    Slot& slot = slots.emplace_back(Slot{row, lanes, active, offset});
    slot.point.bind(nest.vector_axis, origin + offset,
                    {kind.origins.low + offset, kind.origins.high + offset + active - 1});
  }
  return slots;
}

loop::Op op_of(Function function) {
  switch (function) {
    case Function::add: return loop::Op::add;
    case Function::sub: return loop::Op::sub;
    case Function::mul: return loop::Op::mul;
    case Function::div: return loop::Op::div;
    case Function::max: return loop::Op::max;
    case Function::min: return loop::Op::min;
    case Function::neg: return loop::Op::neg;
    case Function::abs: return loop::Op::abs;
    case Function::sqrt: return loop::Op::sqrt;
    case Function::exp:
    case Function::cast: break;
  }
  throw InternalError("{} is not a single operation of the loop IR", name_of(function));
}

void finish_tile(const StageContext& context, const Tile& tile,
                 const std::vector<Register>& reduced) {
  const Stage& stage = context.stage;
  const Nest& nest = context.nest;

  Loader load(context.emitter);
  size_t next = 0;
  for (const Point& row : tile.rows) {
    const std::vector<Slot> slots = nest.schedule.along_terms
                                        ? std::vector{Slot{row, 1, 1, 0}}
                                        : slots_of(nest, row, tile.column, tile.columns);
    for (const Slot& slot : slots) {
      const Register value =
          Epilogue(context, load, slot)
              .run(stage.reduction ? std::optional(reduced[next++]) : std::nullopt);
      context.emitter.store(address_in(context.storage.at(stage.result),
                                       identity_access(stage.rank), slot, nest.vector_axis),
                            value);
    }
  }
}

}  // namespace veritune
