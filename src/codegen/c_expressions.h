// A function's registers, constants and operations, in a dialect.
#pragma once

#include <vector>

#include "codegen/dialect.h"

namespace veritune::codegen {

/// A register has one part if the dialect computes on vectors, and else one for each lane.
class Expressions {
 public:
  Expressions(const loop::Function& function, const Dialect& dialect);

  int parts(loop::Register number) const;
  Type part_type(loop::Register number) const;
  std::string part(loop::Register number, int part) const;
  /// A scalar serves for every lane.
  std::string lane(loop::Register number, int lane) const;

  std::string constant(Scalar value) const;
  std::string splat(Type type, Text scalar) const;
  std::string convert(Type to, Text operand) const;
  std::string operation(const loop::Compute& compute, int part) const;

 private:
  using Operands = std::vector<std::string>;

  std::string extreme(char b_wins, const loop::Compute& compute, Operands x) const;
  std::string wrapping(loop::Op op, Type type, Operands x) const;

  const loop::Function& function_;
  const Dialect& dialect_;
  std::vector<bool> is_number_;  ///< a constant that is not NaN
};

}  // namespace veritune::codegen
