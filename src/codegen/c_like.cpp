#include "codegen/c_like.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "loop/ranges.h"
#include "support/text.h"

namespace veritune::codegen {
namespace {

using loop::Op;
using loop::Register;
using loop::RegisterType;

std::string name_of(Register number) {
  return fmt::format("r{}", number);
}

/// It reads back exactly, as the float that `suffix` makes of it.
template <class Float>
std::string decimal(Float value, std::string_view suffix) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  const std::string digits = fmt::format("{}", value);
  const bool is_whole = digits.find_first_of(".e") == std::string::npos;
  return fmt::format("{}{}{}", digits, is_whole ? ".0" : "", suffix);
}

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

class Printer {
 public:
  Printer(const loop::Function& function, const Dialect& dialect)
      : function_(function),
        dialect_(dialect),
        index_type_(loop::largest_index(function) < std::numeric_limits<int32_t>::max()
                        ? dialect.narrow
                        : dialect.wide),
        is_declared_(function.registers.size()),
        is_number_(function.registers.size()) {
    loop::for_each_statement(function.body, [&](const loop::Statement& statement) {
      if (const auto* literal = std::get_if<loop::Literal>(&statement.kind)) {
        is_number_[literal->to] = !std::isnan(literal->value.as<double>());
      } else if (const auto* compute = std::get_if<loop::Compute>(&statement.kind)) {
        is_number_[compute->to] = false;
      }
    });
  }

  std::string run() {
    text_ = dialect_.opening(function_);
    define(loop::task_variable, dialect_.task);
    if (function_.item_count > 1) define(function_.item, dialect_.item);
    for (const loop::Statement& statement : function_.body) std::visit(*this, statement.kind);
    return text_ + "}\n";
  }

  void operator()(const loop::Let& let) {
    const std::string left = index(let.left);
    const std::string right = index(let.right);
    // An unsigned division by a constant is the cheaper one.
    define(let.variable, let.op == loop::IndexOp::div
                             ? fmt::format("({})({}) / {}", index_type_.unsigned_name, left, right)
                             : fmt::format("{0} {2} {1} ? {0} : {1}", left, right,
                                           let.op == loop::IndexOp::min ? '<' : '>'));
  }

  void operator()(const loop::Literal& literal) {
    assign(literal.to, splat(type_of(literal.to), constant(literal.value)));
  }

  void operator()(const loop::Compute& compute) { assign(compute.to, expression(compute)); }

  void operator()(const loop::Load& load) {
    const loop::Address& from = load.from;
    const RegisterType type = type_of(load.to);
    const auto [dtype, lanes] = type;
    const std::string fill = constant(load.fill);
    const auto guarded = [&](int lane, const std::string& value, const std::string& otherwise) {
      const std::string condition = may_touch(from, load.guards, lane);
      return condition.empty() ? value : fmt::format("{} ? {} : {}", condition, value, otherwise);
    };
    const bool is_whole = from.active == lanes && moves_as_one(function_, from) &&
                          std::ranges::all_of(load.guards, [](const loop::Guard& guard) {
                            return guard.lane_stride == 0;
                          });
    if (lanes == 1 || (is_whole && from.lane_stride == 0)) {
      return assign(load.to, splat(type, guarded(0, element(from, dtype, 0), fill)));
    }
    if (is_whole && from.lane_stride == 1) {
      const std::string vector =
          dialect_.load(lanes, pointer_name(function_, from.buffer, dtype), index(from, 0));
      return assign(load.to, guarded(0, vector, splat(type, fill)));
    }
    std::vector<std::string> scalars(lanes, fill);
    for (int lane = 0; lane < from.active; ++lane) {
      scalars[lane] = guarded(lane, element(from, dtype, lane), fill);
    }
    assign(load.to, dialect_.vector_of(type, scalars));
  }

  void operator()(const loop::Store& store) {
    const loop::Address& to = store.to;
    const auto [dtype, lanes] = type_of(store.value);
    const auto guarded = [&](int lane, const std::string& action) {
      const std::string condition = may_touch(to, {}, lane);
      line(condition.empty() ? action + ";" : fmt::format("if ({}) {};", condition, action));
    };
    if (lanes > 1 && to.active == lanes && to.lane_stride == 1 && moves_as_one(function_, to)) {
      return guarded(0, dialect_.store(lanes, pointer_name(function_, to.buffer, dtype),
                                       index(to, 0), name_of(store.value)));
    }
    for (int lane = 0; lane < to.active; ++lane) {
      guarded(lane, fmt::format("{} = {}", element(to, dtype, lane), lane_of(store.value, lane)));
    }
  }

  void operator()(const loop::Prefetch& /*hint*/) {}

  void operator()(const loop::Barrier& /*barrier*/) { line(fmt::format("{};", dialect_.barrier)); }

  void operator()(const loop::For& repeated) {
    line(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4}) {{", index_type_.name,
                     variable(repeated.variable), index(repeated.begin), index(repeated.end),
                     repeated.step));
    indented(repeated.body);
    line("}");
  }

  void operator()(const loop::If& branch) {
    line(fmt::format("if ({}) {{", all_hold(branch.guards, 0)));
    indented(branch.then);
    if (!branch.otherwise.empty()) line("} else {");
    indented(branch.otherwise);
    line("}");
  }

 private:
  std::string variable(loop::Variable number) const {
    if (number == loop::task_variable) return "task";
    return number == function_.item ? "item" : fmt::format("v{}", number);
  }

  std::string index(const Affine& affine) const {
    return to_string(affine, [&](size_t number) { return variable(number); });
  }

  RegisterType type_of(Register number) const { return function_.registers[number]; }

  /// A scalar serves for every lane.
  std::string lane_of(Register number, int lane) const {
    return type_of(number).lanes == 1 ? name_of(number) : dialect_.lane_of(name_of(number), lane);
  }

  std::string index(const loop::Address& at, int lane) const {
    std::string text = index(at.index + at.lane_stride * lane);
    if (const std::optional<loop::Indirection>& by = at.indirection) {
      text +=
          fmt::format(" + ({}){} * {}", index_type_.name, lane_of(by->positions, lane), by->stride);
    }
    return text;
  }

  std::string element(const loop::Address& at, DType dtype, int lane) const {
    return fmt::format("{}[{}]", pointer_name(function_, at.buffer, dtype), index(at, lane));
  }

  /// Empty if the lane always does.
  std::string may_touch(const loop::Address& at, const std::vector<loop::Guard>& guards,
                        int lane) const {
    std::string text = all_hold(guards, lane);
    if (const std::optional<loop::Indirection>& by = at.indirection) {
      text += fmt::format("{}({}){} < {}u", text.empty() ? "" : " && ", dialect_.wide.unsigned_name,
                          lane_of(by->positions, lane), by->extent);
    }
    return text;
  }

  std::string all_hold(const std::vector<loop::Guard>& guards, int lane) const {
    return join(guards, " && ", [&](const loop::Guard& guard) {
      return fmt::format("({})({}) < {}u", index_type_.unsigned_name,
                         index(guard.index + guard.lane_stride * lane), guard.extent);
    });
  }

  std::string constant(Scalar value) const {
    if (value.dtype == DType::float32) return float_literal(value.as<float>());
    const std::string digits = value.dtype == DType::float64 ? decimal(value.as<double>(), "")
                                                             : fmt::format("{:#x}u", value.bits);
    return fmt::format("({}){}", dialect_.type_name({value.dtype}), digits);
  }

  std::string splat(RegisterType type, const std::string& scalar) const {
    return type.lanes == 1 ? scalar : dialect_.vector_of(type, {&scalar, 1});
  }

  /// A built-in maximum would drop a NaN. This comparison keeps one in its first operand.
  std::string extreme(char b_wins, Register a, Register b) const {
    if (is_number_[a]) std::swap(a, b);
    const bool is_number = is_number_[b] || !is_float(type_of(b).dtype);
    return fmt::format(fmt::runtime(is_number ? "{0} {2} {1} ? {1} : {0}"
                                              : "{0} {2} {1} || {1} != {1} ? {1} : {0}"),
                       name_of(a), name_of(b), b_wins);
  }

  /// What can overflow. In C only unsigned integers wrap, and narrow scalars become signed ints.
  std::string wrapping(const loop::Compute& compute) const {
    const RegisterType type = type_of(compute.to);
    RegisterType safe = type;
    if (is_integer(type.dtype)) {
      safe.dtype =
          integer_dtype(std::max<size_t>(size_of(type.dtype), type.lanes == 1 ? 4 : 1), false);
    }
    std::vector<std::string> x;
    x.reserve(compute.operands.size());
    for (const Register operand : compute.operands) {
      x.push_back(safe == type ? name_of(operand)
                               : dialect_.call(Op::convert, safe, name_of(operand)));
    }
    // Where there is no such instruction, fma() is slow and mad() may be as inexact as it likes.
    const std::string text = compute.op == Op::fma ? fmt::format("{} * {} + {}", x[0], x[1], x[2])
                                                   : join(x, symbol_of(compute.op));
    return safe == type ? text : dialect_.call(Op::convert, type, text);
  }

  std::string expression(const loop::Compute& compute) const {
    const std::vector<Register>& x = compute.operands;
    const RegisterType type = type_of(compute.to);
    switch (compute.op) {
      case Op::add:
      case Op::sub:
      case Op::mul:
      case Op::shift_left:
      case Op::fma: return wrapping(compute);
      case Op::max: return extreme('<', x[0], x[1]);
      case Op::min: return extreme('>', x[0], x[1]);
      case Op::less:
      case Op::equal:
        return dialect_.from_mask(type.lanes, join(x, symbol_of(compute.op), name_of));
      case Op::select:
        return fmt::format("{} ? r{} : r{}", dialect_.to_mask(type, name_of(x[0])), x[1], x[2]);
      case Op::neg: return "-" + name_of(x[0]);
      default:
        return x.size() == 2 ? join(x, symbol_of(compute.op), name_of)
                             : dialect_.call(compute.op, type, name_of(x[0]));
    }
  }

  void define(loop::Variable number, std::string_view value) {
    line(fmt::format("const {} {} = {};", index_type_.name, variable(number), value));
  }

  void assign(Register to, const std::string& value) {
    const std::string type = is_declared_[to] ? "" : dialect_.type_name(type_of(to)) + " ";
    is_declared_[to] = true;
    line(fmt::format("{}{} = {};", type, name_of(to), value));
  }

  void indented(const loop::Block& block) {
    ++depth_;
    for (const loop::Statement& statement : block) std::visit(*this, statement.kind);
    --depth_;
  }

  void line(const std::string& content) { text_ += std::string(2 * depth_, ' ') + content + '\n'; }

  const loop::Function& function_;
  const Dialect& dialect_;
  IndexType index_type_;
  std::vector<bool> is_declared_;
  std::vector<bool> is_number_;  ///< a constant that is not NaN
  std::string text_;
  size_t depth_ = 1;
};

}  // namespace

std::string float_literal(float value) {
  return decimal(value, "f");
}

std::string pointer_name(const loop::Function& function, loop::Buffer buffer, DType dtype) {
  const std::string name = buffer_name(function, buffer);
  const bool is_own = buffer != function.scratch() || dtype == DType::float32;
  return is_own ? name : fmt::format("{}_{}", name, veritune::name_of(dtype));
}

std::string print_c_like(const loop::Function& function, const Dialect& dialect) {
  return Printer(function, dialect).run();
}

}  // namespace veritune::codegen
