// What an import knows of values that decide shapes.
//
// A graph has static shapes. When an operator needs a value that only a run can tell, the import
// throws NeedsValue. Whoever runs the model finds the value, and imports again with it. An
// import is deterministic, so the second graph starts with the very nodes of the first.
#pragma once

#include <exception>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "graph/builder.h"

namespace veritune::onnx {

struct NeedsValue : std::exception {
  NeedsValue(ValueId value, std::vector<ValueId> live) : value(value), live(std::move(live)) {}

  ValueId value;
  std::vector<ValueId> live;  ///< values that the rest of the model is known to need
};

/// The value is inside a loop's body, where no one can be asked. The loop has to be unrolled.
struct VariesInLoop : std::exception {};

class ShapeValues {
 public:
  /// `supplied` are the values that earlier imports needed, in order.
  explicit ShapeValues(std::span<const Tensor> supplied = {}) : supplied_(supplied) {}

  /// A value that decides a shape. Arithmetic on a few small inputs is folded once those are known.
  /// What is `kept` is not computed a second time, if a run has to be asked.
  Tensor value_of(Value value, const std::vector<Value>& kept = {});

  /// A scalar that compiled code has to work out, such as how many elements are not zero.
  int64_t count_of(Value count, const std::vector<Value>& kept = {});

  /// Never asks: nothing unless the value depends on no input.
  std::optional<Tensor> constant_of(Value value);

 private:
  Tensor ask(Value value, const std::vector<Value>& kept = {});
  Tensor value_of_input(Value input);

  std::span<const Tensor> supplied_;  ///< those not used yet
  std::map<ValueId, Tensor> known_;   ///< of the outermost graph
};

}  // namespace veritune::onnx
