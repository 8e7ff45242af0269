// Random numbers, made of integer primitives. The generator is counter-based: each element is a
// hash of a key and of its own position, so no target, schedule or thread count can change it.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace veritune {

/// Hands out the keys of one graph's random tensors.
class RandomKeys {
 public:
  /// A uint64 scalar that differs between calls, between runs, and between the trips of the loops
  /// around it. A `fixed` seed takes the place of the run's own.
  Value next(Builder& outermost, std::optional<uint64_t> fixed = std::nullopt);

  /// So that a node which is built a second time gets the same keys.
  uint64_t position() const { return streams_; }
  void rewind(uint64_t position) { streams_ = position; }

 private:
  std::optional<Value> input_;
  uint64_t streams_ = 0;
};

/// In [0, 1), as float32 or float64.
Value uniform(Value key, const ValueType& type);

/// With mean 0 and deviation 1, as float32 or float64.
Value normal(Value key, const ValueType& type);

}  // namespace veritune
