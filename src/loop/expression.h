// Writes loop IR as formulas. Each operator is one Op, and takes no more values than that does.
#pragma once

#include <span>
#include <variant>

#include "loop/emitter.h"

namespace veritune::loop {

struct Expression {
  Emitter* emitter;
  Register number;

  DType dtype() const { return emitter->dtype(number); }
};

/// An expression, or a constant that takes the type of the expression beside it.
class Operand {
 public:
  Operand(Expression expression) : value_(expression) {}  // NOLINT(google-explicit-constructor)
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number constant) : value_(Scalar::of(constant)) {}  // NOLINT(google-explicit-constructor)

  /// One of the two is an expression.
  Expression beside(const Operand& other) const;

 private:
  std::variant<Expression, Scalar> value_;
};

/// With the type of `like`.
Expression constant(Expression like, Operand value);

Expression compute(Op op, Expression a);
Expression compute(Op op, Operand a, Operand b);

inline Expression operator+(Operand a, Operand b) {
  return compute(Op::add, a, b);
}
inline Expression operator-(Operand a, Operand b) {
  return compute(Op::sub, a, b);
}
inline Expression operator*(Operand a, Operand b) {
  return compute(Op::mul, a, b);
}
inline Expression operator/(Operand a, Operand b) {
  return compute(Op::div, a, b);
}
inline Expression operator%(Operand a, Operand b) {
  return compute(Op::rem, a, b);
}
inline Expression operator&(Operand a, Operand b) {
  return compute(Op::bit_and, a, b);
}
inline Expression operator|(Operand a, Operand b) {
  return compute(Op::bit_or, a, b);
}
inline Expression operator^(Operand a, Operand b) {
  return compute(Op::bit_xor, a, b);
}
inline Expression operator<<(Operand a, Operand b) {
  return compute(Op::shift_left, a, b);
}
inline Expression operator>>(Operand a, Operand b) {
  return compute(Op::shift_right, a, b);
}
inline Expression max(Operand a, Operand b) {
  return compute(Op::max, a, b);
}
inline Expression min(Operand a, Operand b) {
  return compute(Op::min, a, b);
}
inline Expression less(Operand a, Operand b) {
  return compute(Op::less, a, b);
}
inline Expression equal(Operand a, Operand b) {
  return compute(Op::equal, a, b);
}
inline Expression operator-(Expression a) {
  return compute(Op::neg, a);
}
inline Expression operator!(Expression a) {
  return a ^ true;
}
inline Expression abs(Expression a) {
  return compute(Op::abs, a);
}

Expression fma(Expression a, Operand b, Operand c);
Expression select(Expression condition, Operand then, Operand otherwise);
Expression convert(Expression a, DType dtype);
Expression bitcast(Expression a, DType dtype);

/// A register of its own, for a loop to carry.
Expression copy(Expression a);
void assign(Expression to, Expression value);

/// By Horner's rule. The constant term comes first.
Expression polynomial(Expression x, std::span<const double> coefficients);

/// How a float is laid out in its bits.
struct FloatFormat {
  explicit FloatFormat(DType dtype);

  int width;
  int mantissa;  ///< stored bits
  int bias;
  uint64_t sign;
  uint64_t infinity;
};

/// One of two things, for float32 and for float64.
template <class Thing>
Thing by_precision(Expression x, const Thing& for_float32, const Thing& for_float64) {
  return x.dtype() == DType::float32 ? for_float32 : for_float64;
}

/// As the unsigned integer of its size.
Expression bits_of(Expression x);
/// `value`, negated if the sign bit of `x` is set.
Expression times_sign(Expression value, Expression x);
/// The nearest whole number, and of two the even one.
Expression nearest_whole(Expression x);

}  // namespace veritune::loop
