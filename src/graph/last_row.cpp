#include "graph/last_row.h"

#include <map>

#include "graph/indexing.h"

namespace veritune {
namespace {

class LastRow {
 public:
  explicit LastRow(Value whole) : least_size_(size_of(whole)) {}

  Value operator()(Value x, size_t axis) {
    constexpr size_t most_nodes = 32;
    const auto [entry, is_new] = known_.emplace(std::pair(x.id, axis), x);
    if (!is_new || x.shape()[axis].is(1)) return entry->second;
    const bool pays = size_of(x) >= least_size_ && known_.size() <= most_nodes;
    const std::optional<Value> own = pays ? recomputed(x, axis) : std::nullopt;
    return entry->second = own ? *own : slice(x, axis, x.shape()[axis] - 1, 1);
  }

 private:
  static int64_t size_of(Value x) { return element_count(x.shape()).typical(); }

  std::optional<Value> recomputed(Value x, size_t axis) {
    Node node = x.node();
    if (!node.is<Elementwise>() && !node.is<Reshape>() && !node.is<Contraction>()) {
      return std::nullopt;
    }
    Values operands;
    for (size_t position = 0; position < node.operands.size(); ++position) {
      const Value operand = x.operand(position);
      const bool moves =
          node.is<Reshape>() || uses(access_of(x.builder->graph, node, position), axis);
      const std::optional<size_t> own = moves ? follower(x, position, axis) : std::nullopt;
      if (moves && !own) return std::nullopt;
      operands.push_back(own ? (*this)(operand, *own) : operand);
    }
    node.type.shape[axis] = 1;
    x.builder->origin = node.origin;
    return x.builder->add(node.operation, operands, node.type);
  }

  /// The one dimension of an operand that goes in step with the axis.
  static std::optional<size_t> follower(Value x, size_t position, size_t axis) {
    const Extents from = x.operand(position).shape();
    const bool reshapes = x.node().is<Reshape>();
    const std::optional<size_t> indexed =
        reshapes ? std::nullopt
                 : dimension_following(access_of(x.builder->graph, x.node(), position), axis);
    for (size_t dimension = 0; dimension < from.size(); ++dimension) {
      const bool follows = reshapes
                               ? dense_strides(from)[dimension].is(dense_strides(x.shape())[axis])
                               : indexed == dimension;
      if (follows && from[dimension].is(x.shape()[axis])) return dimension;
    }
    return std::nullopt;
  }

  int64_t least_size_;
  std::map<std::pair<ValueId, size_t>, Value> known_;
};

}  // namespace

Value last_along(Value x, size_t axis) {
  return LastRow(x)(x, axis);
}

}  // namespace veritune
