#include <algorithm>
#include <set>

#include "loop/loop.h"

namespace veritune::loop {
namespace {

size_t arity_of(Op op) {
  if (op == Op::fma) return 3;
  return op <= Op::min ? 2 : 1;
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
    ensure(let.op != IndexOp::div || (let.right.is_constant() && let.right.constant() > 0),
           "a divisor is a positive constant");
    define(let.variable);
  }

  void operator()(const Literal& literal) { assign(literal.to); }

  void operator()(const Compute& compute) {
    ensure(compute.operands.size() == arity_of(compute.op), "an operation has all its operands");
    const int factor = compute.op == Op::low_half || compute.op == Op::high_half ? 2 : 1;
    for (const Register operand : compute.operands) {
      ensure(use(operand) == function_.lanes.at(compute.to) * factor, "operands' lanes agree");
    }
    assign(compute.to);
  }

  void operator()(const Load& load) {
    use(load.from, assign(load.to));
    for (const Guard& guard : load.guards) use(guard.index);
  }

  void operator()(const Store& store) {
    ensure(store.to.buffer >= function_.result(), "arguments are only read");
    use(store.to, use(store.value));
  }

  void operator()(const Prefetch& prefetch) { use({prefetch.buffer, prefetch.index}, 1); }

  void operator()(const Barrier& /*barrier*/) const {
    ensure(is_uniform_ && function_.item_count > 1, "every item of a group reaches a barrier");
  }

  void operator()(const For& repeated) {
    use(repeated.begin);
    use(repeated.end);
    ensure(repeated.step >= 0, "a loop counts upwards");
    Scope inner = *this;
    inner.is_uniform_ = is_uniform_ && repeated.begin.is_constant() && repeated.end.is_constant();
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

  int assign(Register number) {
    registers_.insert(number);
    return function_.lanes.at(number);
  }

  int use(Register number) const {
    ensure(registers_.contains(number), "a register is assigned before it is read");
    return function_.lanes[number];
  }

  void use(const Affine& index) const {
    for (const Affine::Term& term : index.terms()) {
      ensure(variables_.contains(term.variable), "a variable is defined before it is read");
    }
  }

  void use(const Address& address, int lanes) const {
    ensure(address.buffer <= function_.scratch(), "a buffer exists");
    ensure(address.active >= 1 && address.active <= lanes, "the active lanes exist");
    use(address.index);
  }

  const Function& function_;
  std::set<Variable> variables_;
  std::set<Register> registers_;
  bool is_uniform_ = true;
};

}  // namespace

bool has_barrier(const Statement& statement) {
  const auto* repeated = std::get_if<For>(&statement.kind);
  return std::holds_alternative<Barrier>(statement.kind) ||
         (repeated != nullptr && std::ranges::any_of(repeated->body, has_barrier));
}

void verify(const Function& function) {
  Scope(function).check(function.body);
}

}  // namespace veritune::loop
