#include "tensor/scalar_op.h"

#include <algorithm>
#include <array>

namespace veritune {
namespace {

enum Domain : uint8_t {
  bools = 1,
  integers = 2,
  floats = 4,
  narrow_floats = 8,
  numbers = integers | floats,
  anything = bools | numbers | narrow_floats,
};

struct ScalarOpTraits {
  std::string_view name;
  size_t arity;
  int domain;
  int ulps = 0;
};

// In the order of the enumeration.
constexpr auto op_traits = std::to_array<ScalarOpTraits>({
    {"add", 2, numbers},
    {"sub", 2, numbers},
    {"mul", 2, numbers},
    {"div", 2, numbers},
    {"rem", 2, numbers},
    {"pow", 2, numbers, 4},
    {"max", 2, numbers | bools},
    {"min", 2, numbers | bools},
    {"less", 2, numbers},
    {"equal", 2, numbers | bools},
    {"bit_and", 2, integers | bools},
    {"bit_or", 2, integers | bools},
    {"bit_xor", 2, integers | bools},
    {"shift_left", 2, integers},
    {"shift_right", 2, integers},
    {"select", 3, anything},
    {"neg", 1, numbers},
    {"abs", 1, numbers},
    {"is_nan", 1, floats},
    {"floor", 1, floats},
    {"round", 1, floats},
    {"sqrt", 1, floats},
    {"exp", 1, floats, 2},
    {"expm1", 1, floats, 4},
    {"log", 1, floats, 4},
    {"log1p", 1, floats, 4},
    {"tanh", 1, floats, 4},
    {"erf", 1, floats, 4},
    {"sin", 1, floats, 4},
    {"cos", 1, floats, 4},
    {"atan", 1, floats, 4},
    {"cast", 1, anything},
    {"bitcast", 1, numbers | narrow_floats},
});

const ScalarOpTraits& traits_of(ScalarOp op) {
  return op_traits[static_cast<size_t>(op)];
}

}  // namespace

std::string_view name_of(ScalarOp op) {
  return traits_of(op).name;
}

std::optional<ScalarOp> scalar_op_named(std::string_view name) {
  const auto* found = std::ranges::find(op_traits, name, &ScalarOpTraits::name);
  if (found == op_traits.end()) return std::nullopt;
  return static_cast<ScalarOp>(found - op_traits.begin());
}

size_t arity_of(ScalarOp op) {
  return traits_of(op).arity;
}

bool is_defined_on(ScalarOp op, DType dtype) {
  const Domain family = is_narrow(dtype)    ? narrow_floats
                        : is_float(dtype)   ? floats
                        : is_integer(dtype) ? integers
                                            : bools;
  return (traits_of(op).domain & family) != 0;
}

bool is_predicate(ScalarOp op) {
  return op == ScalarOp::less || op == ScalarOp::equal || op == ScalarOp::is_nan;
}

int ulps_of(ScalarOp op) {
  return traits_of(op).ulps;
}

}  // namespace veritune
