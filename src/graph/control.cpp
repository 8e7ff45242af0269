#include "graph/control.h"

#include <algorithm>

#include "graph/indexing.h"

namespace veritune {
namespace {

/// A body, and the values from around it that it takes after its states.
struct Traced {
  Graph body;
  std::vector<Value> captures;
};

Traced trace(Builder& builder, const std::vector<Value>& first_states, const Body& body) {
  Builder inner(&builder);
  const Value trip = inner.input("trip", {DType::int64, {}});
  std::vector<Value> states;
  for (const Value first : first_states) {
    states.push_back(inner.input(fmt::format("state{}", states.size()), first.type()));
  }
  for (const Value next : body(trip, states)) {
    const ValueId own = inner.own(next).id;
    inner.graph.add_output(fmt::format("next{}", inner.graph.outputs().size()), own);
  }
  Traced traced{std::move(inner.graph), {}};
  for (const auto& [input, outer] : inner.captures()) traced.captures.push_back(outer);
  return traced;
}

/// Its states are followed by its stacks.
Repeated add_loop(Builder& builder, Repeat loop, std::vector<Value> operands, Traced traced) {
  loop.states = operands.size();
  loop.body = std::make_shared<const Graph>(std::move(traced.body));
  operands.insert(operands.end(), traced.captures.begin(), traced.captures.end());
  Repeated results{builder.add(loop, operands, {DType::int64, {}}), {}};
  for (ValueType type : output_types(*loop.body)) {
    const size_t position = results.states.size();
    if (position >= loop.states) type.shape = concatenate({loop.trips}, type.shape);
    results.states.push_back(builder.add(Result{position}, {results.trips}, type));
  }
  return results;
}

/// The body of a conditional loop that has a state for each of the side's outputs, and replaces it.
/// The states come late, since their types are known only once the side has been built.
Graph with_states(const Graph& side) {
  Graph body;
  body.add(side[0]);
  body.add_output("taken", body.add({Input{}, {}, {DType::boolean, {}}, "condition"}));
  for (const ValueType& type : output_types(side)) {
    body.add({Input{}, {}, type, fmt::format("state{}", body.size() - 2)});
  }
  const size_t shift = body.size() - 1;
  for (ValueId value = 1; value < side.size(); ++value) {
    Node node = side[value];
    for (ValueId& operand : node.operands) operand += shift;
    body.add(std::move(node));
  }
  for (const auto& [name, value] : side.outputs()) body.add_output(name, value + shift);
  return body;
}

/// A loop of one trip or none, which leaves `results` as they are or replaces them.
std::vector<Value> replace_if(Value condition, std::vector<Value> results, const Traced& side) {
  results.insert(results.begin(), condition);
  const Repeated loop = add_loop(*condition.builder, {nullptr, 1, 0, true}, results,
                                 {with_states(side.body), side.captures});
  return {loop.states.begin() + 1, loop.states.end()};
}

}  // namespace

std::vector<Value> repeat(Builder& builder, Extent trips, const std::vector<Value>& states,
                          const Body& body) {
  Traced traced = trace(builder, states, body);
  if (trips != 0) return add_loop(builder, {nullptr, trips, 0}, states, std::move(traced)).states;
  std::vector<Value> results = states;
  const std::vector<ValueType> outputs = output_types(traced.body);
  while (results.size() < outputs.size()) {
    const ValueType& row = outputs[results.size()];
    results.push_back(full(builder, {row.dtype, concatenate({0}, row.shape)}, 0));
  }
  return results;
}

Repeated repeat_while(Builder& builder, Extent most_trips, const std::vector<Value>& states,
                      const Body& body) {
  return add_loop(builder, {nullptr, most_trips, 0, true}, states, trace(builder, states, body));
}

std::vector<Value> branch(Value condition, const std::function<std::vector<Value>()>& then,
                          const std::function<std::vector<Value>()>& otherwise) {
  Builder& builder = *condition.builder;
  const Traced first = trace(builder, {}, [&](Value, const auto&) { return then(); });
  const Traced second = trace(builder, {}, [&](Value, const auto&) { return otherwise(); });
  const std::vector<ValueType> outputs = output_types(first.body);
  if (outputs != output_types(second.body)) {
    throw InputError("the two sides of a branch give different types");
  }
  std::vector<Value> results;
  for (const ValueType& type : outputs) results.push_back(full(builder, type, 0));
  results = replace_if(condition, results, first);
  return replace_if(!condition, results, second);
}

Value row_of(Value stack, Value trip) {
  return take(stack, 0, trip);
}

}  // namespace veritune
