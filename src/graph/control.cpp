#include "graph/control.h"

#include "graph/indexing.h"

namespace veritune {
namespace {

/// The loop's count, and then its results.
std::vector<Value> add_loop(Builder& builder, Repeat loop, std::vector<Value> operands,
                            const Body& body) {
  {
    Builder inner(&builder);
    const Value trip = inner.input("trip", {DType::int64, {}});
    std::vector<Value> states;
    for (const Value first : operands) {
      states.push_back(inner.input(fmt::format("state{}", states.size()), first.type()));
    }
    for (const Value next : body(trip, states)) {
      const ValueId own = inner.own(next).id;
      inner.graph.add_output(fmt::format("next{}", inner.graph.outputs().size()), own);
    }
    for (const auto& [input, outer] : inner.captures()) operands.push_back(outer);
    loop.body = std::make_shared<const Graph>(std::move(inner.graph));
  }
  std::vector results{builder.add(loop, operands, {DType::int64, {}})};
  for (auto [name, type] : output_signature(*loop.body)) {
    const size_t position = results.size() - 1;
    if (position >= loop.states) type.shape = concatenate({loop.trips}, type.shape);
    results.push_back(builder.add(Result{position}, {results[0]}, type));
  }
  return results;
}

/// A loop of one trip or none, which leaves `results` as they are or replaces them.
std::vector<Value> replace_if(Value condition, std::vector<Value> results,
                              const std::function<std::vector<Value>()>& side) {
  results.insert(results.begin(), condition);
  const auto body = [&](Value, const std::vector<Value>& states) {
    std::vector<Value> next = side();
    next.insert(next.begin(), states[0]);
    return next;
  };
  results = repeat_while(*condition.builder, 1, results, body).states;
  return {results.begin() + 1, results.end()};
}

}  // namespace

std::vector<Value> repeat(Builder& builder, int64_t trips, const std::vector<Value>& states,
                          const Body& body) {
  const std::vector<Value> all = add_loop(builder, {nullptr, trips, states.size()}, states, body);
  return {all.begin() + 1, all.end()};
}

Repeated repeat_while(Builder& builder, int64_t most_trips, const std::vector<Value>& states,
                      const Body& body) {
  const std::vector<Value> all =
      add_loop(builder, {nullptr, most_trips, states.size(), true}, states, body);
  return {all[0], {all.begin() + 1, all.end()}};
}

std::vector<Value> branch(Value condition, const std::function<std::vector<Value>()>& then,
                          const std::function<std::vector<Value>()>& otherwise) {
  Builder& builder = *condition.builder;
  std::vector<Value> results;
  // A loop of no trips gives an empty stack of each result's type, and nothing of it is compiled.
  for (const Value stack : repeat(builder, 0, {}, [&](Value, const auto&) { return then(); })) {
    const Shape shape = stack.shape();
    results.push_back(full(builder, {stack.dtype(), {shape.begin() + 1, shape.end()}}, 0));
  }
  results = replace_if(condition, results, then);
  return replace_if(!condition, results, otherwise);
}

Value row_of(Value stack, Value trip) {
  return take(stack, 0, trip);
}

}  // namespace veritune
