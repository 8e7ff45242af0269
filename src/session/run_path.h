// Which of a model's variants and parts a run goes through.
#pragma once

#include <optional>
#include <string>

#include "runtime/format/format.h"

namespace veritune {

/// What a run has shown so far: the shapes of its inputs, and the values that parts have asked for.
class RunPath {
 public:
  /// An exact one takes no open part.
  RunPath(InputShapes shapes, bool is_exact);

  const InputShapes& shapes() const { return shapes_; }
  const std::vector<Tensor>& supplied() const { return supplied_; }
  bool is_exact() const { return is_exact_; }

  /// What the next part has as its `path`.
  std::string label(bool is_open) const;

  /// The lengths to run it with, of which a fixed part has none. Nothing if it is not next.
  std::optional<Shape> lengths_for(const format::ModelT& part) const;

  void pass(const format::ModelT& part, const Tensor& value);

 private:
  InputShapes shapes_;
  std::vector<Tensor> supplied_;
  bool is_exact_;
  std::string fixed_path_;  ///< empty once it has passed an open part
  std::string open_path_;
};

}  // namespace veritune
