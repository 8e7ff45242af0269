// If, Loop and Scan. A body is compiled once if its shapes allow, and is inlined if they do not.
#include <algorithm>
#include <limits>

#include "graph/control.h"
#include "graph/indexing.h"
#include "import/onnx/operators.h"
#include "import/onnx/operators/common/expectations.h"

namespace veritune::onnx {
namespace {

using Objects = std::vector<Object>;

constexpr int64_t most_unrolled_trips = 4096;
constexpr int64_t unlimited = std::numeric_limits<int64_t>::max();

template <class Item>
std::vector<Item> part(const std::vector<Item>& items, size_t first, size_t end) {
  return {items.begin() + static_cast<ptrdiff_t>(first),
          items.begin() + static_cast<ptrdiff_t>(end)};
}

template <class Item, class Other>
std::vector<Item> followed_by(std::vector<Item> items, const std::vector<Other>& more) {
  items.insert(items.end(), more.begin(), more.end());
  return items;
}

Values as_tensors(const Objects& objects) {
  Values values;
  for (const Object& object : objects) values.push_back(as_tensor(object));
  return values;
}

Objects objects_from(OnnxNode& node, size_t first) {
  Objects objects;
  for (size_t i = first; i < node.input_count(); ++i) objects.push_back(node.object(i));
  return objects;
}

Value as_condition(Value value) {
  return as_scalar(expect_dtype(value, DType::boolean));
}

Value integer_constant(Builder& builder, Extent number) {
  return lengths(builder, {number}, {});
}

Results conditional(OnnxNode& node) {
  const Value condition = as_condition(node.input(0));
  const auto then = node.required<Subgraph>("then_branch");
  const auto otherwise = node.required<Subgraph>("else_branch");
  if (then.output_types.size() != otherwise.output_types.size()) {
    throw InputError("its branches have {} and {} outputs", then.output_types.size(),
                     otherwise.output_types.size());
  }
  const auto inline_one_side = [&]() -> Results {
    const bool holds = node.value_of(condition).at(0) != 0;
    const Objects results = (holds ? then : otherwise).inline_with({});
    return Results(results.begin(), results.end());
  };
  if (!condition.builder->graph.depends_on_inputs(condition.id)) return inline_one_side();
  // What is wrong with a side matters only to a run that takes it.
  try {
    return branch(
        condition, [&] { return as_tensors(then.inline_with({})); },
        [&] { return as_tensors(otherwise.inline_with({})); });
  } catch (const InputError&) {
    return inline_one_side();
  } catch (const UnsupportedError&) {
    return inline_one_side();
  } catch (const VariesInLoop&) {
    return inline_one_side();
  }
}

/// What one trip gives.
struct Trip {
  Objects states;
  Values rows;
  std::optional<Value> goes_on = {};
};

/// What Loop and Scan have in common. It gives the last states, and then a stack for each row.
struct Iteration {
  OnnxNode& node;
  Value limit;  ///< on the number of trips
  Objects states;
  std::vector<std::optional<TensorType>> declared_rows;
  std::function<Trip(Value number, const Objects& states)> step;
  std::optional<Value> starts = {};

  bool surely_holds(const std::optional<Value>& condition) const {
    if (!condition) return true;
    const std::optional<Tensor> constant = node.shape_values().constant_of(*condition);
    return constant && constant->at(0) != 0;
  }

  /// A trip of a loop that is compiled once.
  Trip rolled_step(Value number, const Values& before) const {
    Trip trip = step(number, {before.begin(), before.end()});
    for (size_t i = 0; i < before.size(); ++i) {
      const auto* after = std::get_if<Value>(&trip.states[i]);
      if (after == nullptr || after->type() != before[i].type()) throw VariesInLoop();
    }
    return trip;
  }
};

/// The rows have the types that a first trip would give them, or else those that are declared.
Values empty_stacks(const Iteration& loop) {
  if (loop.declared_rows.empty()) return {};
  const auto as_declared = [&] {
    Values stacks;
    for (const std::optional<TensorType>& row : loop.declared_rows) {
      if (!row) throw UnsupportedError("it makes no trip, and a scan output has no known shape");
      stacks.push_back(full(loop.node.builder(), {row->dtype, concatenate({0}, row->shape)}, 0));
    }
    return stacks;
  };
  try {
    return repeat(loop.node.builder(), 0, {},
                  [&](Value number, const Values&) { return loop.step(number, loop.states).rows; });
  } catch (const InputError&) {
    return as_declared();
  } catch (const VariesInLoop&) {
    return as_declared();
  }
}

Objects unrolled(const Iteration& loop) {
  ShapeValues& shape_values = loop.node.shape_values();
  const int64_t limit = loop.node.integer_of(loop.limit);
  Trip last{loop.states, {}, loop.starts};
  std::vector<Values> stacks(loop.declared_rows.size());
  const auto goes_on = [&] {
    if (loop.surely_holds(last.goes_on)) return true;
    Values kept;
    for (const Object& state : last.states) kept = followed_by(std::move(kept), tensors_in(state));
    for (const Values& rows : stacks) kept = followed_by(std::move(kept), rows);
    return shape_values.value_of(*last.goes_on, kept).at(0) != 0;
  };
  int64_t trips = 0;
  for (; trips < limit && goes_on(); ++trips) {
    if (trips == most_unrolled_trips) {
      throw UnsupportedError(
          "a shape or a slice's bound in its body changes from trip to trip, and it makes over {} "
          "trips",
          most_unrolled_trips);
    }
    last = loop.step(integer_constant(loop.node.builder(), trips), last.states);
    for (size_t i = 0; i < stacks.size(); ++i) {
      stacks[i].push_back(unsqueeze(last.rows[i], 0));
      if (stacks[i].back().type() != stacks[i].front().type()) {
        throw InputError("scan output {} changes its type from trip to trip", i);
      }
    }
  }
  if (trips == 0) return followed_by(last.states, empty_stacks(loop));
  for (const Values& rows : stacks) last.states.emplace_back(concat(rows, 0));
  return last.states;
}

/// A loop that was taken to reach its limit has a condition that may stop it.
struct MayEndEarly : std::exception {};

Values with_trip_count(const Iteration& loop, Extent trips, bool is_guess) {
  const auto body = [&](Value number, const Values& states) {
    const Trip trip = loop.rolled_step(number, states);
    if (is_guess && !loop.surely_holds(trip.goes_on)) throw MayEndEarly();
    if (trips.bounds().low > max_elements) {
      throw UnsupportedError("it never ends, or makes over {} trips", max_elements);
    }
    return followed_by(as_tensors(trip.states), trip.rows);
  };
  return repeat(loop.node.builder(), trips, as_tensors(loop.states), body);
}

/// Leaves out the stacks. Without a `limit`, the loop's own is looked at when it runs.
Values until_done(const Iteration& loop, std::optional<Extent> limit) {
  Builder& builder = loop.node.builder();
  const auto allows = [&](const std::optional<Value>& condition, Value trips_made) {
    const Value holds = condition ? *condition : full(builder, {DType::boolean, {}}, 1);
    return limit ? holds : holds & less(trips_made, loop.limit);
  };
  const auto body = [&](Value number, const Values& states) {
    const Trip trip = loop.rolled_step(number, part(states, 1, states.size()));
    return followed_by(Values{allows(trip.goes_on, number + 1)}, as_tensors(trip.states));
  };
  const Value starts = allows(loop.starts, integer_constant(builder, 0));
  const Repeated done = repeat_while(builder, limit.value_or(unlimited),
                                     followed_by(Values{starts}, as_tensors(loop.states)), body);
  if (loop.declared_rows.empty()) return part(done.states, 1, done.states.size());
  // A stack's length is a shape, so the loop runs once to find it and once more to fill it.
  return with_trip_count(loop, loop.node.shape_values().count_of(done.trips), false);
}

Values rolled(const Iteration& loop) {
  if (loop.declared_rows.empty() && !loop.node.shape_values().constant_of(loop.limit)) {
    return until_done(loop, std::nullopt);
  }
  const Extent limit = loop.node.integer_of(loop.limit);
  if (limit <= 0) return followed_by(as_tensors(loop.states), empty_stacks(loop));
  if (!loop.surely_holds(loop.starts)) return until_done(loop, limit);
  try {
    return with_trip_count(loop, limit, true);
  } catch (const MayEndEarly&) {
    return until_done(loop, limit);
  }
}

Objects iterate(const Iteration& loop) {
  const auto is_tensor = [](const Object& state) { return std::holds_alternative<Value>(state); };
  const bool never_starts = loop.starts && loop.node.shape_values().constant_of(*loop.starts) &&
                            !loop.surely_holds(loop.starts);
  if (never_starts || !std::ranges::all_of(loop.states, is_tensor)) return unrolled(loop);
  try {
    return followed_by(Objects(), rolled(loop));
  } catch (const VariesInLoop&) {
    return unrolled(loop);
  } catch (const InputError&) {
    // What is wrong with the body matters only to a run that makes a trip.
    if (loop.surely_holds(loop.starts) && loop.node.shape_values().constant_of(loop.limit)) throw;
    return unrolled(loop);
  }
}

/// The body, which takes `inputs` and gives `states` outputs before its rows.
Subgraph body_of(OnnxNode& node, size_t inputs, size_t states) {
  auto body = node.required<Subgraph>("body");
  if (body.input_ranks.size() != inputs || body.output_types.size() < states) {
    throw InputError("its body has {} inputs and {} outputs, but needs {} and at least {}",
                     body.input_ranks.size(), body.output_types.size(), inputs, states);
  }
  return body;
}

Results loop(OnnxNode& node) {
  Builder& builder = node.builder();
  const std::optional<Value> limit = node.optional_input(0);
  if (limit) expect_dtype(*limit, DType::int64);
  std::optional<Value> starts = node.optional_input(1);
  if (starts) starts = as_condition(*starts);
  const Objects states = objects_from(node, 2);
  const size_t first_row = 1 + states.size();
  const Subgraph body = body_of(node, 2 + states.size(), first_row);
  // Some exporters declare the two scalars as vectors of one element.
  const auto as_declared = [&](size_t input, Value scalar) {
    return body.input_ranks[input] == 1 ? reshape(scalar, {1}) : scalar;
  };
  const auto step = [&](Value number, const Objects& before) {
    // Whenever the body runs its condition is true, so one that it passes on is a constant.
    const Objects scalars{as_declared(0, number),
                          as_declared(1, full(builder, {DType::boolean, {}}, 1))};
    const Objects after = body.inline_with(followed_by(scalars, before));
    Trip trip{part(after, 1, first_row), as_tensors(part(after, first_row, after.size()))};
    if (starts) trip.goes_on = as_condition(as_tensor(after[0]));
    return trip;
  };
  const Objects results =
      iterate({node, limit ? as_scalar(*limit) : integer_constant(builder, unlimited), states,
               part(body.output_types, first_row, body.output_types.size()), step, starts});
  return Results(results.begin(), results.end());
}

/// An attribute with one integer for each of `count` tensors, which are 0 by default.
Shape one_for_each(OnnxNode& node, const std::string& name, size_t count) {
  Shape values = node.attribute<Shape>(name).value_or(Shape(count, 0));
  if (values.size() != count) {
    throw InputError("attribute {} has {} entries, but needs {}", quote(name), values.size(),
                     count);
  }
  return values;
}

Value in_direction(Value x, int64_t direction) {
  if (direction != 0 && direction != 1) throw InputError("{} is not a direction", direction);
  return direction == 0 ? x : slice(x, 0, x.shape()[0] - 1, x.shape()[0], -1);
}

/// The extent of an axis that all the tensors share.
Extent common_extent(const Values& tensors, size_t axis) {
  for (const Value x : tensors) {
    if (x.rank() <= axis || x.shape()[axis] != tensors.front().shape()[axis]) {
      throw InputError("the tensors that it scans do not have one length");
    }
  }
  return tensors.front().shape()[axis];
}

Values rows_of(const Values& stacks, Value number) {
  Values rows;
  for (const Value stack : stacks) rows.push_back(row_of(stack, number));
  return rows;
}

/// Scans the first axis of each input, forwards.
Values scan_rows(OnnxNode& node, const Subgraph& body, const Values& states, const Values& inputs) {
  const auto step = [&](Value number, const Objects& before) {
    const Objects after = body.inline_with(followed_by(before, rows_of(inputs, number)));
    return Trip{part(after, 0, states.size()),
                as_tensors(part(after, states.size(), after.size()))};
  };
  return as_tensors(
      iterate({node, integer_constant(node.builder(), common_extent(inputs, 0)),
               followed_by(Objects(), states),
               part(body.output_types, states.size(), body.output_types.size()), step}));
}

/// In opset 8 every tensor has a batch axis in front, and each sequence may have its own length.
Values scan_batches(OnnxNode& node, const Subgraph& body, const Values& operands, size_t states) {
  const int64_t batches = common_extent(operands, 0);
  const int64_t longest = common_extent(part(operands, states, operands.size()), 1);
  const Shape directions = one_for_each(node, "directions", operands.size() - states);
  const std::optional<Value> lengths = node.optional_input(0);
  if (lengths) expect_shape(*lengths, {batches});
  const auto step = [&](Value batch, const Objects&) {
    const int64_t length = lengths ? node.integer_of(row_of(*lengths, batch)) : Extent(longest);
    if (length < 0 || length > longest) {
      throw InputError("a sequence's length is {}, but must be from 0 to {}", length, longest);
    }
    const Values own = rows_of(operands, batch);
    Values inputs;
    for (size_t i = states; i < own.size(); ++i) {
      inputs.push_back(in_direction(slice(own[i], 0, 0, length), directions[i - states]));
    }
    Values results = scan_rows(node, body, part(own, 0, states), inputs);
    for (size_t i = states; i < results.size(); ++i) results[i] = slice(results[i], 0, 0, longest);
    return Trip{{}, results};
  };
  const std::vector<std::optional<TensorType>> undeclared(body.output_types.size());
  return as_tensors(
      iterate({node, integer_constant(node.builder(), batches), {}, undeclared, step}));
}

Values scan(OnnxNode& node) {
  const bool has_batches = node.opset() < 9;
  const Values operands = as_tensors(objects_from(node, has_batches ? 1 : 0));
  const auto count = node.required<int64_t>("num_scan_inputs");
  if (count < 1 || count > std::ssize(operands)) {
    throw InputError("num_scan_inputs is {}, but must be from 1 to {}", count, operands.size());
  }
  const size_t states = operands.size() - count;
  const Subgraph body = body_of(node, operands.size(), states);
  if (has_batches) return scan_batches(node, body, operands, states);

  Values inputs = part(operands, states, operands.size());
  Shape axes = one_for_each(node, "scan_input_axes", inputs.size());
  Shape directions = one_for_each(node, "scan_input_directions", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t axis = resolve_axis(axes[i], inputs[i].rank());
    inputs[i] = in_direction(move_axis(inputs[i], axis, 0), directions[i]);
  }
  Values results = scan_rows(node, body, part(operands, 0, states), inputs);
  axes = one_for_each(node, "scan_output_axes", results.size() - states);
  directions = one_for_each(node, "scan_output_directions", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    Value& stack = results[states + i];
    stack = move_axis(in_direction(stack, directions[i]), 0, resolve_axis(axes[i], stack.rank()));
  }
  return results;
}

}  // namespace

OperatorTable control_flow_operators() {
  return {
      {"If",
       {conditional,
        "If the branches differ in shape or give sequences, the model is specialised on the "
        "condition."}},
      {"Loop",
       {loop,
        "Without a `cond` input the body's condition is ignored, as the specification says. The "
        "model is specialised on the length of scan outputs. A loop that carries sequences, or "
        "in which a shape or a slice's bound changes, is unrolled: up to 4,096 trips, or 1,000 if "
        "data decides when it ends."}},
      {"Scan",
       {scan, "In opset 8 the model is specialised on `sequence_lens`, and padding is zero."}},
  };
}

}  // namespace veritune::onnx
