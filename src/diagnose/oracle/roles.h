// What rounding means to each of a model's values.
#pragma once

#include <map>
#include <memory>

#include "reference/reference.h"

namespace veritune::diagnose {

struct Role {
  std::optional<DType> narrows_to;  ///< the 16-bit float that the model holds it as
  bool is_explicit = false;         ///< that rounding is a Cast, which every runtime must honour
  bool decides = false;             ///< a comparison or a rounding: it jumps
  bool is_noisy = false;            ///< it follows a sum or an approximation, so right runs differ
  bool is_coarse = false;           ///< its noise is a 16-bit float's
  /// IEEE 754 fixes it and a decision reads it, so its own dtype defines it: `floor(10 * 0.7f)` is
  /// 7, whatever float64 says.
  bool is_pinned = false;

  /// A run that measures noise must not jump here. Jumps of a 16-bit rounding are that noise.
  bool follows_reference() const { return decides && !(narrows_to && is_coarse); }
};

/// A model with float32 in place of its 16-bit floats, so that each run can round to those or not.
/// Its values keep their numbers.
class Widened {
 public:
  explicit Widened(const Graph& model);

  const Graph& graph() const { return *graph_; }
  const Role& role(ValueId value) const { return roles_.at(graph_.get())[value]; }
  const Role& role(const reference::Evaluated& it) const { return roles_.at(&it.graph)[it.value]; }
  bool has_decisions() const { return has_decisions_; }
  /// The model's inputs as this graph takes them.
  std::vector<Tensor> convert(std::span<const Tensor> inputs) const;

 private:
  std::shared_ptr<const Graph> widen(const Graph& source, bool is_body);

  bool keeps_dtypes_;
  bool has_decisions_ = false;
  std::map<const Graph*, std::vector<Role>> roles_;
  std::shared_ptr<const Graph> graph_;
};

/// The operator of the model's node that this one is part of, such as "Conv".
std::string_view operator_of(const Node& node);

}  // namespace veritune::diagnose
