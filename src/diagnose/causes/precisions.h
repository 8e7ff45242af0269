// The narrower arithmetics that runtimes use in place of the model's own.
#pragma once

#include "diagnose/oracle/oracle.h"

namespace veritune::diagnose {

struct Precision {
  /// What is rounded.
  enum class Scope : uint8_t {
    operands,            ///< of every convolution and matrix product
    dense_convolutions,  ///< the operands of those that are not depthwise, as in cuDNN
    convolutions,        ///< of all convolutions
    products,            ///< the operands of matrix products
    folded,              ///< as `operands`, but after BatchNorm has been folded into the weights
    tensors,             ///< every tensor, and every operand
    subnormals,          ///< to zero
  };

  std::string_view cause;  ///< such as "tf32"
  int bits;                ///< of mantissa; 0 if it loses none
  Scope scope;
  bool truncates = false;
  /// Numbers are rounded after scaling by this. Any but 1 makes a control: a run with errors of the
  /// same kind, in which no runtime shares.
  double grid = 1;

  /// As tensor cores compute by default, which is worth more runs than the rarer ones.
  bool is_commonest() const { return scope == Scope::operands && !truncates; }
  /// Such as "the operands of its products rounded to 10 bits".
  std::string description() const;
};

/// Those that could differ from the others on this model. The two commonest come first.
std::vector<Precision> precisions_for(const Oracle& oracle);

Experiment experiment_with(const Precision& precision, const Oracle& oracle);

/// The first of the model's tensors that float16 cannot hold, and its largest element.
std::optional<std::pair<std::string, double>> first_overflow(const Oracle& oracle);

}  // namespace veritune::diagnose
