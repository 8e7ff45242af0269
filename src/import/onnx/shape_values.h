// What an import knows of values that decide shapes.
//
// When an operator needs a value that only a run can tell, the import
// throws NeedsValue. Whoever runs the model finds the value, and imports again with it. An
// import is deterministic, so the second graph starts with the very nodes of the first.
#pragma once

#include <exception>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "graph/builder.h"
#include "graph/indexing.h"
#include "import/onnx/open_tensor.h"
#include "import/onnx/symbols.h"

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
  ShapeValues(std::span<const Tensor> supplied, Symbols& symbols)
      : supplied_(supplied), symbols_(symbols) {}

  /// The nodes from `first` on are those of the model's next node.
  void begin_node(ValueId first);
  /// That node is imported once more. What it asks for again gets the answer that it has had.
  void retry_node() { next_asked_ = 0; }

  /// A value that decides a shape. Arithmetic on a few small inputs is folded once those are known.
  /// What is `kept` is not computed a second time, if a run has to be asked.
  OpenTensor open_value_of(Value value, const std::vector<Value>& kept = {});
  Tensor value_of(Value value, const std::vector<Value>& kept = {}) {
    return open_value_of(value, kept).pinned();
  }

  /// A scalar that compiled code has to work out, such as how many elements are not zero.
  Extent count_of(Value count, const std::vector<Value>& kept = {});

  /// Never asks: nothing unless the value is a constant.
  std::optional<Tensor> constant_of(Value value);

  /// The same nodes each time for the same flags, so that a run is asked for their count once.
  Compacted compacted(Value flags);

 private:
  OpenTensor ask(Value value, const std::vector<Value>& kept = {});
  void answer(Value value, const std::vector<Value>& kept);
  OpenTensor value_of_input(Value input);

  std::span<const Tensor> supplied_;  ///< those not used yet
  Symbols& symbols_;
  // These are of the outermost graph.
  std::map<ValueId, Tensor> known_;
  std::map<ValueId, size_t> first_facts_;  ///< of the known values that are open
  std::map<ValueId, Compacted> compacted_;
  ValueId first_of_node_ = 0;
  std::vector<ValueId> asked_;  ///< by the model's node at hand, in order
  size_t next_asked_ = 0;
};

}  // namespace veritune::onnx
