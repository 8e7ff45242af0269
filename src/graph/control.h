// Builds loops and branches. A body may use any value from around it.
#pragma once

#include <functional>
#include <vector>

#include "graph/builder.h"

namespace veritune {

/// Takes the int64 number of the trip and the states. Gives the next states, which keep their
/// types, and then a row for each stack.
using Body = std::function<std::vector<Value>(Value trip, const std::vector<Value>& states)>;

/// The last states, and then the stacks, each with a new first axis of `trips`.
std::vector<Value> repeat(Builder& builder, Extent trips, const std::vector<Value>& states,
                          const Body& body);

struct Repeated {
  Value trips;
  std::vector<Value> states;
};

/// Goes on while the first state, a bool scalar, is true. There are no stacks.
Repeated repeat_while(Builder& builder, Extent most_trips, const std::vector<Value>& states,
                      const Body& body);

/// Runs only the side that the bool scalar picks. Both give the same types.
std::vector<Value> branch(Value condition, const std::function<std::vector<Value>()>& then,
                          const std::function<std::vector<Value>()>& otherwise);

/// Row `trip` of a stack.
Value row_of(Value stack, Value trip);

}  // namespace veritune
