// The graph IR: single assignment, one result per node, operands before users. Extents may be open,
// as tensor/extent.h describes.
//
// Evaluation (docs/semantics.md has the details)
//  - Every primitive has one defined result for every input, and rounds to its dtype.
//  - The terms of a sum or a product may be combined in any order that graph/summation.h allows,
//    and a product may be fused into the addition that follows it. Besides `merge_scales`,
//    `multiply_codes`, `requantize` and Winograd's rewrite, nothing else reassociates.
//  - A zero has the sign that IEEE 754 gives it, but for one that a sum of terms, `max` or `min`
//    makes. Which NaN a NaN is, is not defined.
//  - `max` and `min` propagate NaN.
//  - Integers wrap. Division truncates; by zero it gives 0, as does the remainder, and MIN / -1
//    gives MIN. A shift by the width or more gives 0, or -1 for a negative value shifted right.
//  - A cast from float to integer truncates, saturates, and takes NaN to 0.
//  - float16 and bfloat16 are moved, selected and cast, but never computed with.
//
// Indexing
//  - An Access is written over the node's axes: first those of its result, then those it reduces.
//  - An index may leave its operand. A View then reads its `fill`, a Contraction and a Gather read
//    zero, and a Reduce and a Scatter leave the term out. A Require makes that an error.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tensor/affine.h"
#include "tensor/scalar_op.h"
#include "tensor/signature.h"
#include "tensor/tensor.h"

namespace veritune {

/// A node's position in its graph, which also names its result.
using ValueId = size_t;

inline constexpr size_t max_nodes = 1'000'000;
inline constexpr size_t max_nesting = 16;

class Graph;

struct Input {};

struct Mixture;

struct Constant {
  Tensor value;
  /// If it was made from another, how. A file then holds only that one.
  std::shared_ptr<const Mixture> mixture = nullptr;
};

/// Open extents as the int64 elements of a tensor, whose own shape is not open.
struct Lengths {
  Extents values;
};

/// Each operand is a scalar, or has the result's rank and broadcasts along its extents of 1.
struct Elementwise {
  ScalarOp op;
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

/// Combines terms with `add`, `mul`, `max` or `min`. Pooling is this too.
struct Reduce {
  ScalarOp combiner;
  Extents extents;
  Access access;
};

/// A sum of products of two operands: convolutions and matrix products. They may be narrower than
/// the result, and are then widened: for float32, the second or both may be float16, or bfloat16;
/// for int32, they may be uint8 and int8.
///
/// For int32 they may also be int8 and uint8, whose bytes then hold two unsigned *nibbles* each.
/// The first reduced axis has extent 2, and picks the low one or the high one.
struct Contraction {
  Extents extents;
  Access left;
  Access right;
};

/// result[i] = source[i, but indices[i] along `axis`]. The indices are int64. Both operands have
/// the result's rank, and broadcast along their extents of 1.
struct Gather {
  size_t axis;
};

/// Of a target, int64 indices and updates. Starting from the target, for each i in row-major
/// order, result[i, but indices[i] along `axis`] takes in updates[i], or without a combiner
/// becomes it. The updates differ from the target along `axis` only; the indices broadcast to them.
struct Scatter {
  size_t axis;
  std::optional<ScalarOp> combiner;
};

/// Each element combined with all those before it along `axis`.
struct Prefix {
  ScalarOp combiner;
  size_t axis;
};

/// The int64 positions along `axis` that put integers in ascending order, and equal ones in theirs.
struct Sort {
  size_t axis;
};

/// Ends the run with an InputError unless its operand, an int64 scalar, is 0. The error is the
/// message, with the operand in place of "{}". It counts even if nothing reads its result.
struct Require {
  std::string message;
};

/// Runs `body` up to `trips` times, and gives the int64 number of times that it did.
///
/// The body takes the number of the trip and then the node's operands, of which the first `states`
/// are replaced by its first outputs from one trip to the next. Each further output is a row of a
/// stack. A conditional loop has no stacks, and ends once its first state, a bool, is false.
struct Repeat {
  std::shared_ptr<const Graph> body;
  Extent trips;
  size_t states;
  bool is_conditional = false;
};

/// Of a Repeat: the last value of a state, or a stack, by its position among the body's outputs.
struct Result {
  size_t position;
};

using Operation =
    std::variant<Input, Constant, Elementwise, Reshape, View, Concat, Reduce, Contraction, Gather,
                 Scatter, Prefix, Sort, Require, Repeat, Result, Lengths>;

struct Node {
  Operation operation;
  std::vector<ValueId> operands;
  ValueType type;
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
  bool applies(ScalarOp op) const { return is<Elementwise>() && as<Elementwise>()->op == op; }
  bool reduces() const { return is<Reduce>() || is<Contraction>(); }
  bool sums() const {
    return is<Contraction>() || (is<Reduce>() && as<Reduce>()->combiner == ScalarOp::add);
  }
  /// Whether the runtime carries it out itself, and no kernel.
  bool controls() const { return is<Require>() || is<Repeat>() || is<Lengths>(); }
  const Extents& shape() const { return type.shape; }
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

  /// Whether it depends on no input, nor on any open extent.
  bool is_constant(ValueId value) const { return sources_[value] == Source::constants; }
  bool depends_on_inputs(ValueId value) const { return sources_[value] == Source::inputs; }
  bool is_open() const { return is_open_; }

  const Node& operator[](ValueId value) const { return nodes_[value]; }
  size_t size() const { return nodes_.size(); }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<Output>& outputs() const { return outputs_; }

 private:
  enum class Source : uint8_t { constants, lengths, inputs };

  std::vector<Node> nodes_;
  std::vector<Source> sources_;
  bool is_open_ = false;
  std::vector<ValueId> inputs_;
  std::vector<Output> outputs_;
  std::set<std::string> output_names_;
};

Signature input_signature(const Graph& graph);

Signature output_signature(const Graph& graph);

std::vector<ValueType> output_types(const Graph& graph);

/// The graph, and then every body in it, each before those inside it.
std::vector<const Graph*> graphs_in(const Graph& graph);

/// The axis of a Scatter, a Prefix or a Sort, along which each is worked through in order.
std::optional<size_t> scan_axis(const Node& node);

/// The result of combining no terms, as Scalar::of takes it.
double identity_of(ScalarOp combiner);

/// The extents of the axes that a node reduces; none if it does not reduce.
Extents reduced_extents(const Node& node);

/// How a node reads one of its operands. Along its own axis, a Gather's index for its source is 0,
/// and the nodes that scan an axis have the position that they have reached.
Access access_of(const Graph& graph, const Node& node, size_t operand);

/// The value of a constant of rank 0.
std::optional<double> scalar_of(const Node& node);

/// The value whose memory this one shares: itself, unless it is a Reshape.
ValueId storage_of(const Graph& graph, ValueId value);

/// For each value, the nodes that read it, once per reading.
std::vector<std::vector<ValueId>> users_of(const Graph& graph);

/// For each value, whether a Require or one of the `wanted` values depends on it. What a `given`
/// value depends on does not count.
std::vector<bool> needed_for(const Graph& graph, const std::vector<ValueId>& wanted,
                             const std::function<bool(ValueId)>& given = nullptr);

/// Whether the node is a Contraction of uint8 by int8.
bool has_byte_factors(const Graph& graph, const Node& node);
/// Whether it is one of int8 by nibbles.
bool has_nibble_factor(const Graph& graph, const Node& node);
/// Whether it is either.
bool is_byte_product(const Graph& graph, const Node& node);
/// Whether it or a body in it has such a product.
bool multiplies_bytes(const Graph& graph);

/// Of a Concat whose elements start with all those of an input, in their order: that input.
std::optional<ValueId> extended_input(const Graph& graph, ValueId value);

/// The products of bytes that one instruction adds to a sum.
inline constexpr int64_t dot_terms = 4;

std::vector<ValueId> output_values(const Graph& graph);

/// For each value, whether it is an output.
std::vector<bool> output_flags(const Graph& graph);

}  // namespace veritune
