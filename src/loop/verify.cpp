#include <algorithm>
#include <bit>
#include <set>

#include "loop/loop.h"

namespace veritune::loop {
namespace {

size_t arity_of(Op op) {
  if (op == Op::fma || op == Op::dot || op == Op::select) return 3;
  return op < Op::fma ? 2 : 1;
}

/// Whether an operation takes `from`, the dtype of its last operand, to `to`.
bool is_typed(Op op, DType from, DType to) {
  const bool is_number = from != DType::boolean && !is_narrow(from);
  switch (op) {
    case Op::less: return is_number && to == DType::boolean;
    case Op::equal: return !is_narrow(from) && to == DType::boolean;
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return !is_float(from) && to == from;
    case Op::rem:
    case Op::shift_left:
    case Op::shift_right: return is_integer(from) && to == from;
    case Op::neg:
    case Op::abs:
    case Op::sqrt: return is_number && is_float(from) && to == from;
    case Op::convert:
      if (from == DType::float16) return to == DType::float32;
      return !is_narrow(from) && !is_narrow(to) && to != DType::boolean;
    case Op::bitcast:
      return size_of(from) == size_of(to) && from != DType::boolean && to != DType::boolean;
    case Op::select:
    case Op::low_half:
    case Op::broadcast:
    case Op::high_half: return to == from;
    default: return is_number && to == from;
  }
}

/// Copied on entering a block, so that what the block defines ends with it.
class Scope {
 public:
  explicit Scope(const Function& function) : function_(function), variables_{task_variable} {
    if (function.item_count > 1) define(function.item);
  }

  void check(const Block& block) {
    for (const Statement& statement : block) std::visit(*this, statement.kind);
  }

  void operator()(const Let& let) {
    use(let.left);
    use(let.right);
    ensure(let.op != IndexOp::div ||
               (let.right.terms().empty() &&
                (surely_at_most(1, let.right.constant()) || divides_tasks(let.right.constant()))),
           "a divisor is a positive extent");
    define(let.variable);
  }

  void operator()(const Literal& literal) {
    ensure(assign(literal.to).dtype == literal.value.dtype, "a literal has its register's dtype");
  }

  void operator()(const Compute& compute) {
    if (compute.op == Op::nibble_dot) return check_dot(compute, DType::int8, DType::uint8);
    ensure(compute.operands.size() == arity_of(compute.op), "an operation has all its operands");
    if (compute.op == Op::dot) return check_dot(compute, DType::uint8, DType::int8);
    const int factor = compute.op == Op::low_half || compute.op == Op::high_half ? 2 : 1;
    const DType from = use(compute.operands.back()).dtype;
    const RegisterType to = function_.registers.at(compute.to);
    for (size_t position = 0; position < compute.operands.size(); ++position) {
      const DType dtype = compute.op == Op::select && position == 0 ? DType::boolean : from;
      ensure(use(compute.operands[position]) ==
                 RegisterType{dtype, compute.op == Op::broadcast ? 1 : to.lanes * factor},
             "operands' types agree");
    }
    ensure(is_typed(compute.op, from, to.dtype), "an operation is defined on its dtypes");
    assign(compute.to);
  }

  /// Such an extent is not 0 in any launch that has a task.
  bool divides_tasks(const Extent& extent) const {
    return extent.is_open() && surely_at_most(0, extent) &&
           exact_quotient(function_.task_count, extent);
  }

  void check_dot(const Compute& dot, DType left, DType right) {
    const size_t pairs = dot.operands.size() / 2;
    ensure(pairs >= 1 && pairs <= 8 && dot.operands.size() % 2 == 1,
           "a dot product takes pairs of factors, and a sum");
    const RegisterType sums = use(dot.operands.back());
    ensure(sums.dtype == DType::int32 && sums.lanes >= 4 && assign(dot.to) == sums,
           "a dot product adds to a vector of int32");
    for (size_t pair = 0; pair < pairs; ++pair) {
      ensure(use(dot.operands[2 * pair]) == RegisterType{left, 4} &&
                 use(dot.operands[2 * pair + 1]) == RegisterType{right, 4 * sums.lanes},
             "a dot product takes four bytes of each factor for a sum");
    }
  }

  void operator()(const Load& load) {
    use(load.from, function_.registers.at(load.to));
    for (const Guard& guard : load.guards) use(guard.index);
    ensure(assign(load.to).dtype == load.fill.dtype, "a fill has its register's dtype");
  }

  void operator()(const Store& store) {
    ensure(store.to.buffer >= function_.result(), "arguments are only read");
    use(store.to, use(store.value));
  }

  void operator()(const Prefetch& prefetch) const {
    ensure(prefetch.buffer <= function_.result(), "the scratch is not prefetched");
    use(prefetch.index);
  }

  void operator()(const Barrier& /*barrier*/) const {
    ensure(is_uniform_ && function_.item_count > 1, "every item of a group reaches a barrier");
  }

  void operator()(const Shuffle& shuffle) const {
    ensure(is_uniform_ && std::has_single_bit(static_cast<uint64_t>(shuffle.distance)) &&
               function_.item_count % (2 * shuffle.distance) == 0,
           "every item of a group reaches a shuffle, and has a partner");
    const auto type = [&](Register number) { return use(number); };
    ensure(std::ranges::equal(shuffle.to, shuffle.from, {}, type, type), "a shuffle keeps types");
    Scope(*this).check(shuffle.otherwise);
  }

  void operator()(const MatrixProduct& product) const {
    ensure(is_uniform_ && function_.item_count % 32 == 0, "whole subgroups multiply matrices");
    const RegisterType factor = use(product.left.at(0));
    const auto is_factor = [&](Register number) { return use(number) == factor; };
    ensure(is_narrow(factor.dtype) && factor.lanes == 8 &&
               std::ranges::all_of(product.left, is_factor) &&
               std::ranges::all_of(product.right, is_factor),
           "each factor of a matrix product is eight 16-bit floats");
    size_t sums = 0;
    for (const Register number : product.sums) sums += use(number).lanes;
    ensure(product.left.size() % 2 == 0 && sums == 2 * product.left.size() * product.right.size(),
           "a matrix product has a sum for each row and column");
    Scope(*this).check(product.otherwise);
  }

  void operator()(const Trap& /*trap*/) const {}

  void operator()(const For& repeated) {
    use(repeated.begin);
    use(repeated.end);
    ensure(repeated.step >= 0, "a loop counts upwards");
    Scope inner = *this;
    inner.is_uniform_ =
        is_uniform_ && repeated.begin.terms().empty() && repeated.end.terms().empty();
    inner.define(repeated.variable);
    inner.check(repeated.body);
  }

  void operator()(const If& branch) {
    for (const Guard& guard : branch.guards) use(guard.index);
    for (const Block* block : {&branch.then, &branch.otherwise}) {
      Scope inner = *this;
      inner.is_uniform_ = false;
      inner.check(*block);
    }
  }

 private:
  void define(Variable variable) {
    ensure(variable < function_.variable_count && variables_.insert(variable).second,
           "a variable is defined once");
  }

  RegisterType assign(Register number) {
    registers_.insert(number);
    return function_.registers.at(number);
  }

  RegisterType use(Register number) const {
    ensure(registers_.contains(number), "a register is assigned before it is read");
    return function_.registers[number];
  }

  void use(const Affine& index) const {
    for (const Affine::Term& term : index.terms()) {
      ensure(variables_.contains(term.variable), "a variable is defined before it is read");
    }
  }

  void use(const Address& address, RegisterType type) const {
    ensure(address.buffer <= function_.scratch(), "a buffer exists");
    ensure(address.active >= 1 && address.active <= type.lanes, "the active lanes exist");
    ensure(address.buffer == function_.scratch() || function_.dtypes[address.buffer] == type.dtype,
           "a buffer is accessed as its dtype");
    use(address.index);
    if (address.mask) use(*address.mask);
    if (!address.indirection) return;
    const auto [dtype, lanes] = use(address.indirection->positions);
    ensure(dtype == DType::int64 && (lanes == 1 || lanes == type.lanes),
           "there is an int64 position for all lanes, or for each");
  }

  const Function& function_;
  std::set<Variable> variables_;
  std::set<Register> registers_;
  bool is_uniform_ = true;
};

}  // namespace

void verify(const Function& function) {
  Scope(function).check(function.body);
}

}  // namespace veritune::loop
