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

std::string name_of(Register number) {
  return fmt::format("r{}", number);
}

class Printer {
 public:
  Printer(const loop::Function& function, const Dialect& dialect)
      : function_(function),
        dialect_(dialect),
        index_type_(loop::largest_index(function) < std::numeric_limits<int32_t>::max()
                        ? dialect.narrow
                        : dialect.wide),
        is_declared_(function.lanes.size()),
        is_number_(function.lanes.size()) {
    loop::for_each_statement(function.body, [&](const loop::Statement& statement) {
      if (const auto* literal = std::get_if<loop::Literal>(&statement.kind)) {
        is_number_[literal->to] = !std::isnan(literal->value);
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
    assign(literal.to, splat(function_.lanes[literal.to], float_literal(literal.value)));
  }

  void operator()(const loop::Compute& compute) { assign(compute.to, expression(compute)); }

  void operator()(const loop::Load& load) {
    const loop::Address& from = load.from;
    const int lanes = function_.lanes[load.to];
    const std::string fill = float_literal(load.fill);
    const auto guarded = [&](int lane, const std::string& value, const std::string& otherwise) {
      return load.guards.empty()
                 ? value
                 : fmt::format("{} ? {} : {}", all_hold(load.guards, lane), value, otherwise);
    };
    const bool is_whole =
        from.active == lanes && std::ranges::all_of(load.guards, [](const loop::Guard& guard) {
          return guard.lane_stride == 0;
        });
    if (lanes == 1 || (is_whole && from.lane_stride == 0)) {
      return assign(load.to, splat(lanes, guarded(0, element(from, 0), fill)));
    }
    if (is_whole && from.lane_stride == 1) {
      const std::string vector =
          dialect_.load(lanes, buffer_name(function_, from.buffer), index(from.index));
      return assign(load.to, guarded(0, vector, splat(lanes, fill)));
    }
    std::vector<std::string> scalars(lanes, fill);
    for (int lane = 0; lane < from.active; ++lane) {
      scalars[lane] = guarded(lane, element(from, lane), fill);
    }
    assign(load.to, dialect_.vector_of(lanes, scalars));
  }

  void operator()(const loop::Store& store) {
    const loop::Address& to = store.to;
    const int lanes = function_.lanes[store.value];
    const std::string value = name_of(store.value);
    if (lanes > 1 && to.active == lanes && to.lane_stride == 1) {
      return line(dialect_.store(lanes, buffer_name(function_, to.buffer), index(to.index), value) +
                  ";");
    }
    for (int lane = 0; lane < to.active; ++lane) {
      line(fmt::format("{} = {};", element(to, lane),
                       lanes == 1 ? value : dialect_.lane_of(value, lane)));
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

  std::string element(const loop::Address& at, int lane) const {
    return fmt::format("{}[{}]", buffer_name(function_, at.buffer),
                       index(at.index + at.lane_stride * lane));
  }

  std::string all_hold(const std::vector<loop::Guard>& guards, int lane) const {
    return join(guards, " && ", [&](const loop::Guard& guard) {
      return fmt::format("({})({}) < {}u", index_type_.unsigned_name,
                         index(guard.index + guard.lane_stride * lane), guard.extent);
    });
  }

  std::string splat(int lanes, const std::string& scalar) const {
    return lanes == 1 ? scalar : dialect_.vector_of(lanes, {&scalar, 1});
  }

  /// A built-in maximum would drop a NaN. This comparison keeps one in its first operand.
  std::string extreme(char b_wins, Register a, Register b) const {
    if (is_number_[a]) std::swap(a, b);
    return fmt::format(fmt::runtime(is_number_[b] ? "{0} {2} {1} ? {1} : {0}"
                                                  : "{0} {2} {1} || {1} != {1} ? {1} : {0}"),
                       name_of(a), name_of(b), b_wins);
  }

  std::string expression(const loop::Compute& compute) const {
    const std::vector<Register>& x = compute.operands;
    switch (compute.op) {
      case Op::add: return join(x, " + ", name_of);
      case Op::sub: return join(x, " - ", name_of);
      case Op::mul: return join(x, " * ", name_of);
      case Op::div: return join(x, " / ", name_of);
      case Op::max: return extreme('<', x[0], x[1]);
      case Op::min: return extreme('>', x[0], x[1]);
      case Op::neg: return "-" + name_of(x[0]);
      // Where there is no such instruction, fma() is slow and mad() may be as inexact as it likes.
      case Op::fma: return fmt::format("r{} * r{} + r{}", x[0], x[1], x[2]);
      default: return dialect_.call(compute.op, function_.lanes[compute.to], name_of(x[0]));
    }
  }

  void define(loop::Variable number, std::string_view value) {
    line(fmt::format("const {} {} = {};", index_type_.name, variable(number), value));
  }

  void assign(Register to, const std::string& value) {
    const std::string type =
        is_declared_[to] ? "" : dialect_.vector_type(function_.lanes[to]) + " ";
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
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  const std::string digits = fmt::format("{}", value);
  return digits + (digits.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

std::string print_c_like(const loop::Function& function, const Dialect& dialect) {
  return Printer(function, dialect).run();
}

}  // namespace veritune::codegen
