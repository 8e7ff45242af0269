#include <array>

#include "loop/loop.h"
#include "support/text.h"

namespace veritune::loop {
namespace {

// In the order of the enumerations.
constexpr std::array op_names{
    "add",     "sub",     "mul",        "div",       "rem",      "max",        "min",
    "less",    "equal",   "bit_and",    "bit_or",    "bit_xor",  "shift_left", "shift_right",
    "fma",     "dot",     "nibble_dot", "select",    "neg",      "abs",        "sqrt",
    "convert", "bitcast", "low_half",   "high_half", "broadcast"};
constexpr std::array index_op_names{"div", "min", "max"};

std::string variable_name(Variable variable) {
  return variable == task_variable ? "task" : fmt::format("v{}", variable);
}

std::string show(const Affine& index, const Extent& lane_stride = 0) {
  return to_string(index, variable_name) +
         (lane_stride.is(0) ? "" : fmt::format(" + {}*lane", lane_stride));
}

std::string show(const std::vector<Guard>& guards) {
  return join(guards, " and ", [](const Guard& guard) {
    return fmt::format("0 <= {} < {}", show(guard.index, guard.lane_stride), guard.extent);
  });
}

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function) {}

  std::string run() {
    line(fmt::format("kernel of {} tasks, with {} words of scratch", function_.task_count,
                     function_.scratch_size));
    if (function_.item_count > 1) {
      line(fmt::format("for each item {} below {}", variable_name(function_.item),
                       function_.item_count));
    }
    indented(function_.body);
    return text_;
  }

  void operator()(const Let& let) {
    line(fmt::format("{} = {}({}, {})", variable_name(let.variable),
                     index_op_names[static_cast<size_t>(let.op)], show(let.left), show(let.right)));
  }

  void operator()(const Literal& literal) { assign(literal.to, to_string(literal.value)); }

  void operator()(const Compute& compute) {
    const auto name = [](Register number) { return fmt::format("r{}", number); };
    assign(compute.to, fmt::format("{}({})", op_names[static_cast<size_t>(compute.op)],
                                   join(compute.operands, ", ", name)));
  }

  void operator()(const Load& load) {
    const std::string guarded =
        fmt::format(" if {} else {}", show(load.guards), to_string(load.fill));
    assign(load.to, address(load.from) + (load.guards.empty() ? "" : guarded));
  }

  void operator()(const Store& store) {
    line(fmt::format("{} = r{}", address(store.to), store.value));
  }

  void operator()(const Prefetch& prefetch) {
    line("prefetch " + address({prefetch.buffer, prefetch.index, 0}));
  }

  void operator()(const Barrier& /*barrier*/) { line("barrier"); }

  void operator()(const Shuffle& shuffle) {
    line(fmt::format("r{} = shuffle r{} by {}, or else", join(shuffle.to, ", r"),
                     join(shuffle.from, ", r"), shuffle.distance));
    indented(shuffle.otherwise);
  }

  void operator()(const MatrixProduct& product) {
    line(fmt::format("r{} += matrix r{} times r{}, or else", join(product.sums, ", r"),
                     join(product.left, ", r"), join(product.right, ", r")));
    indented(product.otherwise);
  }

  void operator()(const Trap& /*trap*/) { line("trap"); }

  void operator()(const For& repeated) {
    line(fmt::format("for {} from {} below {} by {}", variable_name(repeated.variable),
                     show(repeated.begin), show(repeated.end), repeated.step));
    indented(repeated.body);
  }

  void operator()(const If& branch) {
    line("if " + show(branch.guards));
    indented(branch.then);
    if (!branch.otherwise.empty()) line("else");
    indented(branch.otherwise);
  }

 private:
  std::string address(const Address& at) const {
    std::string index = show(at.index, at.lane_stride);
    if (const std::optional<Indirection>& by = at.indirection) {
      index += fmt::format(" + {}*(r{} below {})", by->stride, by->positions, by->extent);
    }
    return fmt::format("{}[{}; {}{}]", buffer_name(function_, at.buffer), index, at.active,
                       at.mask ? " below " + show(*at.mask) : "");
  }

  void assign(Register to, const std::string& value) {
    const auto [dtype, lanes] = function_.registers[to];
    const std::string suffix = dtype == DType::float32 ? "" : fmt::format(":{}", name_of(dtype));
    line(fmt::format("r{}:{}{} = {}", to, lanes, suffix, value));
  }

  void indented(const Block& block) {
    ++depth_;
    for (const Statement& statement : block) std::visit(*this, statement.kind);
    --depth_;
  }

  void line(const std::string& content) { text_ += std::string(2 * depth_, ' ') + content + '\n'; }

  const Function& function_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string buffer_name(const Function& function, Buffer buffer) {
  if (buffer < function.result()) return fmt::format("a{}", buffer);
  return buffer == function.result() ? "result" : "scratch";
}

std::string print(const Function& function) {
  return Printer(function).run();
}

}  // namespace veritune::loop
