// Kernels of any dtype, run with none of the check's machinery and compared bit for bit.
#pragma once

#include <string>
#include <vector>

#include "helpers/models.h"
#include "schedule/schedule.h"
#include "target/machine.h"

namespace veritune::testing {

std::vector<DType> all_dtypes();

/// The instruction sets that run here.
std::vector<Machine> processors();

/// A kernel under construction, with the arguments to run it on.
struct Trial {
  Value input(const Tensor& argument, bool is_weight = false);
  Kernel finish(Value result) const;
  Tensor run(const Kernel& kernel, const Schedule& schedule, const Machine& machine) const;

  /// A kernel whose result has the bits of each of the values, [1, n] in shape, as a row of uint64.
  /// It saves a driver from compiling one for each.
  Kernel stack(const std::vector<Value>& rows);
  std::vector<Tensor> run_stacked(const Kernel& kernel, const std::vector<Value>& rows, int lanes,
                                  const Machine& machine) const;

  Builder builder;
  std::vector<Tensor> arguments;
  std::vector<bool> weights;
};

Tensor tensor_of(const Shape& shape, const std::vector<Scalar>& elements);

/// The first element that differs, in words; empty if none does. Any two NaNs agree, as do zeros.
std::string first_difference(const Tensor& actual, const Tensor& expected);

}  // namespace veritune::testing
