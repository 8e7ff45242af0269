// The graph IR: static shapes, single assignment, one result per node, operands before users.
//
// Evaluation
//  - Every primitive has one defined result for every input, and rounds to its dtype.
//  - The terms of a sum may be added in any order, and a product may be fused into the addition
//    that follows it. Nothing else may be reassociated. The sign of a zero is not defined.
//  - `max` and `min` propagate NaN.
//  - Integers wrap. Division truncates; by zero it gives 0, and MIN / -1 gives MIN.
//  - A cast from float to integer truncates, saturates, and takes NaN to 0.
//
// Indexing
//  - An Access is written over the node's axes: first those of its result, then those it reduces.
//  - An index may leave its operand. A View then reads its `fill`, a Contraction reads zero, and
//    a Reduce leaves the term out.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensor/affine.h"
#include "tensor/signature.h"
#include "tensor/tensor.h"

namespace veritune {

/// A node's position in its graph, which also names its result.
using ValueId = size_t;

enum class Function : uint8_t { add, sub, mul, div, max, min, neg, abs, sqrt, exp, cast };

std::string_view name_of(Function function);
std::optional<Function> function_named(std::string_view name);
size_t arity_of(Function function);

struct Input {};

struct Constant {
  Tensor value;
};

/// Each operand is a scalar, or has the result's rank and broadcasts along its extents of 1.
struct Elementwise {
  Function function;
};

/// The same elements, in row-major order, under another shape.
struct Reshape {};

/// An index map: any mix of transposing, slicing, broadcasting and padding.
struct View {
  Access access;
  double fill = 0;
};

struct Concat {
  size_t axis;
};

/// Combines terms with `add`, `max` or `min`. Pooling is this too.
struct Reduce {
  Function combiner;
  Shape extents;
  Access access;
};

/// A sum of products of two operands: convolutions and matrix products.
struct Contraction {
  Shape extents;
  Access left;
  Access right;
};

using Operation =
    std::variant<Input, Constant, Elementwise, Reshape, View, Concat, Reduce, Contraction>;

struct Node {
  Operation operation;
  std::vector<ValueId> operands;
  TensorType type;
  std::string name = {};    ///< the model's tensor that this is, if it is one
  std::string origin = {};  ///< the model's node that this is part of, such as `Conv "stem"`

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }
  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(operation);
  }
  bool applies(Function function) const {
    return is<Elementwise>() && as<Elementwise>()->function == function;
  }
  bool reduces() const { return is<Reduce>() || is<Contraction>(); }
  const Shape& shape() const { return type.shape; }
};

struct Output {
  std::string name;
  ValueId value;
};

/// A graph is valid by construction: `add` refuses a node that breaks a rule.
class Graph {
 public:
  ValueId add(Node node);
  void add_output(std::string name, ValueId value);

  /// Names a value that has no name yet.
  void name(ValueId value, const std::string& name);

  const Node& operator[](ValueId value) const { return nodes_[value]; }
  size_t size() const { return nodes_.size(); }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
  std::vector<Output> outputs_;
};

Signature input_signature(const Graph& graph);

/// The result of combining no terms.
double identity_of(Function combiner);

/// The extents of the axes that a node reduces; none if it does not reduce.
Shape reduced_extents(const Node& node);

/// How a View, Reduce, Contraction or Elementwise reads one of its operands.
Access access_of(const Graph& graph, const Node& node, size_t operand);

/// The value of a constant of rank 0.
std::optional<double> scalar_of(const Node& node);

/// The value whose memory this one shares: itself, unless it is a Reshape.
ValueId storage_of(const Graph& graph, ValueId value);

/// For each value, the nodes that read it, once per reading.
std::vector<std::vector<ValueId>> users_of(const Graph& graph);

/// For each value, whether it is an output.
std::vector<bool> output_flags(const Graph& graph);

}  // namespace veritune
