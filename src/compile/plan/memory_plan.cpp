#include "compile/plan/memory_plan.h"

#include <algorithm>
#include <set>

#include "support/arithmetic.h"

namespace veritune {
namespace {

using format::Slot;

/// A value's memory, as an offset into the tensor that owns it.
struct Share {
  ValueId owner;
  Extent offset = 0;
};

class Owners {
 public:
  explicit Owners(const Graph& graph) : graph_(graph) {
    for (ValueId value = 0; value < graph.size(); ++value) {
      if (graph[value].is<Result>()) results_[graph[value].operands[0]].push_back(value);
      const auto* concat = graph[value].as<Concat>();
      if (concat == nullptr) continue;
      const Extent stride = dense_strides(graph[value].shape())[concat->axis] *
                            static_cast<int64_t>(size_of(graph[value].type.dtype));
      Extent offset = 0;
      for (const ValueId operand : graph[value].operands) {
        slices_[storage_of(graph, operand)] = {value, offset};
        offset += stride * graph[operand].shape()[concat->axis];
      }
    }
  }

  Share operator()(ValueId value) const {
    const ValueId storage = storage_of(graph_, value);
    const auto slice = slices_.find(storage);
    return slice != slices_.end() ? slice->second : Share{storage};
  }

  /// A loop writes its Results too.
  std::vector<ValueId> written_by(const Call& call) const {
    std::vector<ValueId> values{call.result};
    if (results_.contains(call.result)) {
      std::ranges::copy(results_.at(call.result), std::back_inserter(values));
    }
    return values;
  }

  std::vector<ValueId> touched_by(const Call& call) const {
    std::vector<ValueId> values = written_by(call);
    std::ranges::copy_if(call.arguments, std::back_inserter(values),
                         [&](ValueId value) { return !graph_[value].is<Constant>(); });
    if (call.condition) values.push_back(*call.condition);
    return values;
  }

 private:
  const Graph& graph_;
  std::map<ValueId, std::vector<ValueId>> results_;
  std::map<ValueId, Share> slices_;
};

struct Allocation {
  ValueId owner;
  int64_t size;
  Interval steps;
  int64_t offset = 0;
};

bool overlap(const Interval& a, const Interval& b) {
  return a.low <= b.high && b.low <= a.high;
}

/// Largest first, each at the lowest free offset. That keeps reusing the same cache lines.
int64_t place(std::vector<Allocation>& allocations, int64_t bank) {
  std::ranges::stable_sort(allocations, std::greater(), &Allocation::size);
  int64_t arena = 0;
  for (auto allocation = allocations.begin(); allocation != allocations.end(); ++allocation) {
    std::set<std::pair<int64_t, int64_t>> taken;
    for (auto other = allocations.begin(); other != allocation; ++other) {
      if (overlap(other->steps, allocation->steps)) {
        taken.emplace(other->offset, other->offset + other->size);
      }
    }
    for (const auto& [begin, end] : taken) {
      if (allocation->offset + allocation->size > begin) {
        allocation->offset = std::max(allocation->offset, end);
      }
      if (allocation->size <= bank && allocation->offset % bank > bank - allocation->size) {
        allocation->offset = round_up(allocation->offset, bank);
      }
    }
    arena = std::max(arena, allocation->offset + allocation->size);
  }
  return arena;
}

Extent bytes_for(const Node& node) {
  return round_up(node.type.byte_count(), 64);
}

/// Replaces each offset by the end of the highest tensor that lies below it and lives with it.
int64_t stack_up(const Graph& graph, std::vector<Allocation>& allocations, FormulaWriter& number) {
  std::ranges::stable_sort(allocations, {}, &Allocation::offset);
  int64_t arena = 0;
  Shape ends;
  for (Allocation& allocation : allocations) {
    allocation.offset = 0;
    for (size_t other = 0; other < ends.size(); ++other) {
      if (overlap(allocations[other].steps, allocation.steps)) {
        allocation.offset = number.maximum(allocation.offset, ends[other]);
      }
    }
    ends.push_back(number.add(allocation.offset, number(bytes_for(graph[allocation.owner]))));
    arena = number.maximum(arena, ends.back());
  }
  return arena;
}

}  // namespace

std::vector<Call> with_control(const Graph& graph, const std::vector<Call>& calls) {
  std::vector<Call> all;
  ValueId next = 0;
  const auto add_control_before = [&](ValueId end) {
    for (; next < end; ++next) {
      if (graph[next].controls()) all.push_back({{}, graph[next].operands, next});
    }
  };
  for (const Call& call : calls) {
    add_control_before(call.result);
    all.push_back(call);
  }
  add_control_before(graph.size());
  return all;
}

MemoryPlan plan_memory(const Graph& graph, const std::vector<Call>& calls, FormulaWriter& formulas,
                       int64_t bank) {
  const Owners part_of(graph);
  std::map<ValueId, Slot> homes;
  for (uint32_t port = 0; port < graph.inputs().size(); ++port) {
    homes[graph.inputs()[port]] = {0, port, format::Space::input};
  }
  for (uint32_t port = 0; port < graph.outputs().size(); ++port) {
    homes[part_of(graph.outputs()[port].value).owner] = {0, port, format::Space::output};
  }

  std::map<ValueId, Interval> lifetimes;
  for (int64_t step = 0; step < std::ssize(calls); ++step) {
    for (const ValueId value : part_of.touched_by(calls[step])) {
      const ValueId owner = part_of(value).owner;
      if (!homes.contains(owner)) {
        lifetimes.emplace(owner, Interval{step, step}).first->second.high = step;
      }
    }
  }
  std::vector<Allocation> allocations;
  allocations.reserve(lifetimes.size());
  for (const auto& [owner, steps] : lifetimes) {
    allocations.push_back({owner, bytes_for(graph[owner]).typical(), steps});
  }

  MemoryPlan plan{{}, place(allocations, bank)};
  if (graph.is_open()) plan.arena = stack_up(graph, allocations, formulas);
  for (const Allocation& allocation : allocations) {
    homes[allocation.owner] = {allocation.offset, 0, format::Space::arena};
  }
  for (const Call& call : calls) {
    for (const ValueId value : part_of.touched_by(call)) {
      const Share part = part_of(value);
      const Slot& home = homes.at(part.owner);
      plan.slots[value] = {formulas.add(home.offset(), formulas(part.offset)), home.port(),
                           home.space()};
    }
  }
  return plan;
}

void validate_memory_plan(const Graph& graph, const std::vector<Call>& calls,
                          const MemoryPlan& plan) {
  struct Written {
    format::Space space;
    uint32_t port;
    Interval bytes;
    int64_t count = 0;
  };
  const Owners part_of(graph);
  const auto extent_of = [&](ValueId value) {
    const Slot& slot = plan.slots.at(value);
    const Share part = part_of(value);
    const int64_t start = slot.offset() - part.offset;
    return Written{
        slot.space(), slot.port(), {start, start + graph[part.owner].type.byte_count() - 1}};
  };
  std::map<ValueId, Written> intact;
  const auto require_whole = [&](ValueId value) -> const Written& {
    const auto found = intact.find(part_of(value).owner);
    const std::optional<ValueId> start = extended_input(graph, part_of(value).owner);
    const Extent given = start ? graph[*start].type.byte_count() : Extent(0);
    ensure(found != intact.end() && found->second.count + given == found->second.bytes.size(),
           "a tensor is whole when it is read");
    return found->second;
  };

  for (const Call& call : calls) {
    for (const ValueId result : part_of.written_by(call)) {
      const ValueId owner = part_of(result).owner;
      const Written target = extent_of(result);
      ensure(target.space == format::Space::output ||
                 (target.space == format::Space::arena && target.bytes.within(plan.arena)),
             "a result lies in an output or inside the arena");
      std::erase_if(intact, [&](const auto& entry) {
        const Written& other = entry.second;
        return entry.first != owner && other.space == target.space && other.port == target.port &&
               overlap(other.bytes, target.bytes);
      });
      intact.emplace(owner, target).first->second.count +=
          call.is_fallback ? Extent(0) : graph[result].type.byte_count();
    }
    if (call.condition) require_whole(*call.condition);
    for (const ValueId argument : call.arguments) {
      if (graph[storage_of(graph, argument)].operands.empty()) continue;  // an input or a constant
      ensure(require_whole(argument).bytes == extent_of(argument).bytes,
             "a tensor is read where it was written");
    }
  }
  for (uint32_t port = 0; port < graph.outputs().size(); ++port) {
    if (graph[graph.outputs()[port].value].type.byte_count() == 0) continue;
    const Written& output = require_whole(graph.outputs()[port].value);
    ensure(output.space == format::Space::output && output.port == port,
           "an output is in its place");
  }
}

}  // namespace veritune
