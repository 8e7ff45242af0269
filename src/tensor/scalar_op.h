// The functions of single elements. docs/semantics.md defines each for every input.
#pragma once

#include <optional>
#include <string_view>

#include "tensor/dtype.h"

namespace veritune {

enum class ScalarOp : uint8_t {
  add,
  sub,
  mul,
  div,
  rem,  ///< has the sign of the dividend, as C's % and fmod
  pow,
  max,
  min,
  less,
  equal,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,  ///< arithmetic for a signed dtype
  select,       ///< of a bool, what to give if it is true, and what if not
  neg,
  abs,
  is_nan,
  floor,
  round,  ///< ties to even
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  tanh,
  erf,
  sin,
  cos,
  atan,
  cast,
  bitcast,  ///< between dtypes of one size, other than bool
};

std::string_view name_of(ScalarOp op);
std::optional<ScalarOp> scalar_op_named(std::string_view name);
size_t arity_of(ScalarOp op);

/// Whether it takes operands of that dtype; for `select`, that is the second and the third.
bool is_defined_on(ScalarOp op, DType dtype);

/// Whether its result is a bool, whatever its operands are.
bool is_predicate(ScalarOp op);

/// For a function that compiled code approximates, its largest error in ULP, in float32 and in
/// float64. 0 for the others, which are exact or correctly rounded.
int ulps_of(ScalarOp op);

}  // namespace veritune
