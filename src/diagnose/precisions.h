// The narrower arithmetics that runtimes use in place of the model's own.
#pragma once

#include "diagnose/oracle.h"

namespace veritune::diagnose {

struct Precision {
  /// What is rounded.
  enum class Scope : uint8_t {
    operands,      ///< of every convolution and matrix product
    convolutions,  ///< the operands of those that are not depthwise: PyTorch's default on a GPU
    products,      ///< the operands of matrix products
    folded,        ///< as `operands`, but after BatchNorm has been folded into the weights
    tensors,       ///< every tensor, and every operand
    subnormals,    ///< to zero
  };

  std::string_view cause;  ///< such as "tf32"
  int bits;                ///< of mantissa; 0 if it loses none
  Scope scope;
  bool truncates = false;

  /// Such as "the operands of its products rounded to 10 bits".
  std::string description() const;
};

/// Those that could differ from the others on this model. The two commonest come first.
std::vector<Precision> precisions_for(const Oracle& oracle);

Experiment experiment_with(const Precision& precision, const Oracle& oracle);

/// The first of the model's tensors that float16 cannot hold, and its largest element.
std::optional<std::pair<std::string, double>> first_overflow(const Oracle& oracle);

}  // namespace veritune::diagnose
