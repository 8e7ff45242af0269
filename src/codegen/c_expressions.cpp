#include "codegen/c_expressions.h"

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace veritune::codegen {
namespace {

using loop::Op;
using loop::Register;

/// Of an operation that C writes between its two operands.
std::string_view symbol_of(Op op) {
  switch (op) {
    case Op::add: return " + ";
    case Op::sub: return " - ";
    case Op::mul: return " * ";
    case Op::div: return " / ";
    case Op::rem: return " % ";
    case Op::less: return " < ";
    case Op::equal: return " == ";
    case Op::bit_and: return " & ";
    case Op::bit_or: return " | ";
    case Op::bit_xor: return " ^ ";
    case Op::shift_left: return " << ";
    case Op::shift_right: return " >> ";
    default: throw InternalError("an operation of the loop IR has no operator in C");
  }
}

}  // namespace

Expressions::Expressions(const loop::Function& function, const Dialect& dialect)
    : function_(function), dialect_(dialect), is_number_(function.registers.size()) {
  loop::for_each_statement(function.body, [&](const loop::Statement& statement) {
    if (const auto* literal = std::get_if<loop::Literal>(&statement.kind)) {
      is_number_[literal->to] = !std::isnan(literal->value.as<double>());
    } else if (const auto* compute = std::get_if<loop::Compute>(&statement.kind)) {
      is_number_[compute->to] = false;
    } else if (const auto* load = std::get_if<loop::Load>(&statement.kind)) {
      is_number_[load->to] = false;
    }
  });
}

int Expressions::parts(Register number) const {
  return dialect_.computes_on_vectors ? 1 : function_.registers[number].lanes;
}

Type Expressions::part_type(Register number) const {
  const auto [dtype, lanes] = function_.registers[number];
  return {dtype, lanes / parts(number)};
}

std::string Expressions::part(Register number, int part) const {
  return parts(number) == 1 ? fmt::format("r{}", number) : fmt::format("r{}_{}", number, part);
}

std::string Expressions::lane(Register number, int lane) const {
  return part_type(number).lanes == 1
             ? part(number, lane)
             : dialect_.vectors->lane(part_type(number).dtype, part(number, 0), lane);
}

std::string Expressions::constant(Scalar value) const {
  if (value.dtype == DType::float32) return dialect_.real(value);
  return convert({value.dtype},
                 value.dtype == DType::float64
                     ? dialect_.real(value)
                     : fmt::format("{:#x}u{}", value.bits, size_of(value.dtype) == 8 ? "l" : ""));
}

std::string Expressions::splat(Type type, Text scalar) const {
  return type.lanes == 1 ? scalar : dialect_.vectors->of(type, {&scalar, 1});
}

std::string Expressions::convert(Type to, Text operand) const {
  return to.lanes == 1 ? dialect_.cast(dialect_.type_name(to), operand)
                       : dialect_.call(Op::convert, to.dtype, to, operand);
}

/// A built-in maximum would drop a NaN. This comparison keeps one in its first operand.
std::string Expressions::extreme(char b_wins, const loop::Compute& compute, Operands x) const {
  const Register a = compute.operands[0];
  const Register b = compute.operands[1];
  if (is_number_[a]) std::swap(x[0], x[1]);
  const bool is_number = is_number_[a] || is_number_[b] || !is_float(part_type(b).dtype);
  return fmt::format(
      fmt::runtime(is_number ? "{0} {2} {1} ? {1} : {0}" : "{0} {2} {1} || {1} != {1} ? {1} : {0}"),
      x[0], x[1], b_wins);
}

/// What can overflow. In C only unsigned integers wrap, and narrow scalars become signed ints.
std::string Expressions::wrapping(Op op, Type type, Operands x) const {
  if (op == Op::fma && is_float(type.dtype) && dialect_.calls_fma) return "fma(" + join(x) + ")";
  Type safe = type;
  if (is_integer(type.dtype)) {
    safe.dtype =
        integer_dtype(std::max<size_t>(size_of(type.dtype), type.lanes == 1 ? 4 : 1), false);
  }
  for (std::string& operand : x) {
    if (safe != type) operand = convert(safe, operand);
  }
  const std::string text =
      op == Op::fma ? fmt::format("{} * {} + {}", x[0], x[1], x[2]) : join(x, symbol_of(op));
  return safe == type ? text : convert(type, text);
}

std::string Expressions::operation(const loop::Compute& compute, int number) const {
  const Op op = compute.op;
  const Type type = part_type(compute.to);
  if (!dialect_.computes_on_vectors && (op == Op::low_half || op == Op::high_half)) {
    return part(compute.operands[0], number + (op == Op::high_half ? parts(compute.to) : 0));
  }
  if (op == Op::broadcast) return splat(type, part(compute.operands[0], 0));
  Operands x;
  for (const Register operand : compute.operands) x.push_back(part(operand, number));
  if (op == Op::rem && dialect_.lacks_signed_remainder) {
    return fmt::format("{0} - {0} / {1} * {1}", x[0], x[1]);
  }
  if (op == Op::div && type.dtype == DType::float32 && !dialect_.float32_division.empty()) {
    return fmt::format("{}({})", dialect_.float32_division, join(x));
  }
  switch (op) {
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::shift_left:
    case Op::fma: return wrapping(op, type, x);
    case Op::max: return extreme('<', compute, x);
    case Op::min: return extreme('>', compute, x);
    case Op::less:
    case Op::equal: return dialect_.from_mask(type.lanes, join(x, symbol_of(op)));
    case Op::select: return fmt::format("{} ? {} : {}", dialect_.to_mask(type, x[0]), x[1], x[2]);
    case Op::neg: return "-" + x[0];
    case Op::convert: return convert(type, x[0]);
    default:
      return x.size() == 2 ? join(x, symbol_of(op))
                           : dialect_.call(op, part_type(compute.operands[0]).dtype, type, x[0]);
  }
}

}  // namespace veritune::codegen
