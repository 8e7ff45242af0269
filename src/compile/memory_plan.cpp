#include "compile/memory_plan.h"

#include <algorithm>
#include <set>

#include "support/arithmetic.h"

namespace veritune {
namespace {

using format::Slot;

/// A value's memory, as an offset into the tensor that owns it.
struct Part {
  ValueId owner;
  int64_t offset = 0;
};

class Owners {
 public:
  explicit Owners(const Graph& graph) : graph_(graph) {
    for (ValueId value = 0; value < graph.size(); ++value) {
      const auto* concat = graph[value].as<Concat>();
      if (concat == nullptr) continue;
      const int64_t stride = dense_strides(graph[value].shape())[concat->axis];
      int64_t offset = 0;
      for (const ValueId operand : graph[value].operands) {
        slices_[operand] = {value, offset};
        offset += stride * graph[operand].shape()[concat->axis];
      }
    }
  }

  Part operator()(ValueId value) const {
    const auto slice = slices_.find(value);
    return slice != slices_.end() ? slice->second : Part{storage_of(graph_, value)};
  }

 private:
  const Graph& graph_;
  std::map<ValueId, Part> slices_;
};

struct Tenant {
  ValueId owner;
  int64_t size;
  Interval steps;
  int64_t offset = 0;
};

bool overlap(const Interval& a, const Interval& b) {
  return a.low <= b.high && b.low <= a.high;
}

/// Largest first, each at the lowest free offset. That keeps reusing the same cache lines.
int64_t place(std::vector<Tenant>& tenants, int64_t bank) {
  std::ranges::stable_sort(tenants, std::greater(), &Tenant::size);
  int64_t arena = 0;
  for (auto tenant = tenants.begin(); tenant != tenants.end(); ++tenant) {
    std::set<std::pair<int64_t, int64_t>> taken;
    for (auto other = tenants.begin(); other != tenant; ++other) {
      if (overlap(other->steps, tenant->steps)) {
        taken.emplace(other->offset, other->offset + other->size);
      }
    }
    for (const auto& [begin, end] : taken) {
      if (tenant->offset + tenant->size > begin) tenant->offset = std::max(tenant->offset, end);
      if (tenant->size <= bank && tenant->offset % bank > bank - tenant->size) {
        tenant->offset = round_up(tenant->offset, bank);
      }
    }
    arena = std::max(arena, tenant->offset + tenant->size);
  }
  return arena;
}

std::vector<ValueId> values_of(const Graph& graph, const Call& call) {
  std::vector<ValueId> values = call.arguments;
  std::erase_if(values, [&](ValueId value) { return graph[value].is<Constant>(); });
  values.push_back(call.result);
  return values;
}

}  // namespace

MemoryPlan plan_memory(const Graph& graph, const std::vector<Call>& calls, int64_t bank) {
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
    for (const ValueId value : values_of(graph, calls[step])) {
      const ValueId owner = part_of(value).owner;
      if (!homes.contains(owner)) {
        lifetimes.emplace(owner, Interval{step, step}).first->second.high = step;
      }
    }
  }
  std::vector<Tenant> tenants;
  tenants.reserve(lifetimes.size());
  for (const auto& [owner, steps] : lifetimes) {
    tenants.push_back({owner, round_up(element_count(graph[owner].shape()), cache_line), steps});
  }

  MemoryPlan plan{{}, place(tenants, bank)};
  for (const Tenant& tenant : tenants) {
    homes[tenant.owner] = {tenant.offset, 0, format::Space::arena};
  }
  for (const Call& call : calls) {
    for (const ValueId value : values_of(graph, call)) {
      const Part part = part_of(value);
      const Slot& home = homes.at(part.owner);
      plan.slots[value] = {home.offset() + part.offset, home.port(), home.space()};
    }
  }
  return plan;
}

void validate_memory_plan(const Graph& graph, const std::vector<Call>& calls,
                          const MemoryPlan& plan) {
  struct Written {
    format::Space space;
    uint32_t port;
    Interval elements;
    int64_t count = 0;
  };
  const Owners part_of(graph);
  const auto extent_of = [&](ValueId value) {
    const Slot& slot = plan.slots.at(value);
    const Part part = part_of(value);
    const int64_t start = slot.offset() - part.offset;
    return Written{
        slot.space(), slot.port(), {start, start + element_count(graph[part.owner].shape()) - 1}};
  };
  std::map<ValueId, Written> intact;
  const auto require_whole = [&](ValueId value) -> const Written& {
    const auto found = intact.find(part_of(value).owner);
    ensure(found != intact.end() && found->second.count == found->second.elements.size(),
           "a tensor is whole when it is read");
    return found->second;
  };

  for (const Call& call : calls) {
    const ValueId owner = part_of(call.result).owner;
    const Written target = extent_of(call.result);
    ensure(target.space == format::Space::output ||
               (target.space == format::Space::arena && target.elements.within(plan.arena)),
           "a result lies in an output or inside the arena");
    std::erase_if(intact, [&](const auto& entry) {
      const Written& other = entry.second;
      return entry.first != owner && other.space == target.space && other.port == target.port &&
             overlap(other.elements, target.elements);
    });
    for (const ValueId argument : call.arguments) {
      if (graph[storage_of(graph, argument)].operands.empty()) continue;  // an input or a constant
      ensure(require_whole(argument).elements == extent_of(argument).elements,
             "a tensor is read where it was written");
    }
    intact.emplace(owner, target).first->second.count += element_count(graph[call.result].shape());
  }
  for (uint32_t port = 0; port < graph.outputs().size(); ++port) {
    const Written& output = require_whole(graph.outputs()[port].value);
    ensure(output.space == format::Space::output && output.port == port,
           "an output is in its place");
  }
}

}  // namespace veritune
