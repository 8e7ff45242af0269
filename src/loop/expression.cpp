#include "loop/expression.h"

#include <cmath>

namespace veritune::loop {
namespace {

int mantissa_bits(DType dtype) {
  switch (dtype) {
    case DType::bfloat16: return 7;
    case DType::float16: return 10;
    case DType::float32: return 23;
    case DType::float64: return 52;
    default: throw InternalError("{} is not a float", name_of(dtype));
  }
}

}  // namespace

Expression Operand::beside(const Operand& other) const {
  if (const auto* own = std::get_if<Expression>(&value_)) return *own;
  const auto& [emitter, like] = std::get<Expression>(other.value_);
  const Scalar value = with_number_type(emitter->dtype(like), [&]<class Number>(Number) {
    return Scalar::of(std::get<Scalar>(value_).as<Number>());
  });
  return {emitter, emitter->literal(value, emitter->lanes(like))};
}

Expression constant(Expression like, Operand value) {
  return value.beside(like);
}

Expression compute(Op op, Expression a) {
  return {a.emitter, a.emitter->compute(op, {a.number})};
}

Expression compute(Op op, Operand a, Operand b) {
  const Expression left = a.beside(b);
  return {left.emitter, left.emitter->compute(op, {left.number, b.beside(a).number})};
}

Expression fma(Expression a, Operand b, Operand c) {
  return {a.emitter,
          a.emitter->compute(Op::fma, {a.number, b.beside(a).number, c.beside(a).number})};
}

Expression select(Expression condition, Operand then, Operand otherwise) {
  const std::vector operands{condition.number, then.beside(otherwise).number,
                             otherwise.beside(then).number};
  return {condition.emitter, condition.emitter->compute(Op::select, operands)};
}

Expression convert(Expression a, DType dtype) {
  if (a.dtype() == dtype) return a;
  return {a.emitter, a.emitter->compute(Op::convert, a.number, dtype)};
}

Expression bitcast(Expression a, DType dtype) {
  if (a.dtype() == dtype) return a;
  return {a.emitter, a.emitter->compute(Op::bitcast, a.number, dtype)};
}

Expression copy(Expression a) {
  return compute(Op::bitcast, a);
}

void assign(Expression to, Expression value) {
  to.emitter->update(to.number, Op::bitcast, {value.number});
}

Expression polynomial(Expression x, std::span<const double> coefficients) {
  Expression sum = constant(x, coefficients.back());
  for (size_t power = coefficients.size() - 1; power-- > 0;) sum = fma(sum, x, coefficients[power]);
  return sum;
}

FloatFormat::FloatFormat(DType dtype)
    : width(8 * static_cast<int>(size_of(dtype))),
      mantissa(mantissa_bits(dtype)),
      bias((1 << (width - mantissa - 2)) - 1),
      sign(uint64_t{1} << (width - 1)),
      infinity(sign - (uint64_t{1} << mantissa)) {}

Expression bits_of(Expression x) {
  return bitcast(x, integer_dtype(size_of(x.dtype()), false));
}

Expression times_sign(Expression value, Expression x) {
  const Expression sign = bits_of(x) & FloatFormat(x.dtype()).sign;
  return bitcast(bits_of(value) ^ sign, value.dtype());
}

Expression nearest_whole(Expression x) {
  // A float this large has no bits for a fraction, so adding it rounds to a whole number.
  const double rounder = std::ldexp(1.0, FloatFormat(x.dtype()).mantissa);
  const Expression size = abs(x);
  const Expression rounded = times_sign(size + rounder - rounder, x);
  return select(less(size, rounder), rounded, x);
}

}  // namespace veritune::loop
