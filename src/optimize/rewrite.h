#pragma once

#include <functional>
#include <vector>

#include "graph/builder.h"

namespace veritune {

/// Builds a new graph from an old one, node by node. Inputs and outputs keep their order.
class Rewriter {
 public:
  explicit Rewriter(const Graph& source);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;

  Builder& builder() { return builder_; }

  /// What stands for a value of the old graph that was already visited.
  Value operator[](ValueId old) { return {&builder_, replacements_[old]}; }
  std::vector<Value> operands(ValueId old);

  /// The old node, unchanged but for its operands.
  Value copy(ValueId old);

  using Rule = std::function<Value(ValueId old)>;

  /// Replaces each node, in order, by what `rule` gives, and each output by what `finish` gives.
  /// What no output needs is left out of the result.
  Graph run(const Rule& rule, const Rule& finish = nullptr);

 private:
  const Graph& source_;
  Builder builder_;
  std::vector<ValueId> replacements_;
};

}  // namespace veritune
