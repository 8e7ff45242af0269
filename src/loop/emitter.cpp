#include "loop/emitter.h"

#include <utility>

#include "support/arithmetic.h"

namespace veritune::loop {

Affine Emitter::let(IndexOp op, const Affine& left, const Affine& right) {
  if (op == IndexOp::div) {
    if (right == Affine(1)) return left;
    if (left.is_constant()) return floor_div(left.constant(), right.constant());
  } else if (const Affine gap = right - left; gap.is_constant()) {
    return (gap.constant() >= 0) == (op == IndexOp::min) ? left : right;
  }
  const Variable variable = function_.variable_count++;
  block_->push_back({Let{variable, op, left, right}});
  return Affine::variable(variable);
}

Register Emitter::new_register(int lanes) {
  function_.lanes.push_back(lanes);
  return function_.lanes.size() - 1;
}

Register Emitter::literal(float value, int lanes) {
  const Register to = new_register(lanes);
  block_->push_back({Literal{to, value}});
  return to;
}

Register Emitter::compute(Op op, const std::vector<Register>& operands) {
  const bool halves = op == Op::low_half || op == Op::high_half;
  const Register to = new_register(lanes(operands[0]) / (halves ? 2 : 1));
  update(to, op, operands);
  return to;
}

void Emitter::update(Register to, Op op, const std::vector<Register>& operands) {
  block_->push_back({Compute{to, op, operands}});
}

Register Emitter::load(int lanes, const Address& from, const std::vector<Guard>& guards,
                       float fill) {
  const Register to = new_register(lanes);
  block_->push_back({Load{to, from, guards, fill}});
  return to;
}

void Emitter::store(const Address& to, Register value) {
  block_->push_back({Store{to, value}});
}

void Emitter::prefetch(Buffer buffer, const Affine& index) {
  block_->push_back({Prefetch{buffer, index}});
}

void Emitter::barrier() {
  if (function_.item_count > 1) block_->push_back({Barrier{}});
}

void Emitter::share(int64_t count, const std::function<void(const Affine&)>& body) {
  const int64_t items = function_.item_count;
  const Affine item = items > 1 ? Affine::variable(function_.item) : 0;
  if (count > items) return repeat(item, count, items, body);
  if (count == items) return body(item);
  branch({{item, count}}, [&] { body(count == 1 ? 0 : item); });
}

Access Emitter::unflatten(Affine position, const Shape& shape) {
  const Shape strides = dense_strides(shape);
  Access coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    coordinates.push_back(shape[axis] == 1 ? 0 : let(IndexOp::div, position, strides[axis]));
    position += coordinates.back() * -strides[axis];
  }
  return coordinates;
}

int64_t Emitter::allocate(int64_t size) {
  return std::exchange(function_.scratch_size, function_.scratch_size + size);
}

Block Emitter::capture(const std::function<void()>& emit) {
  Block inner;
  Block* outer = std::exchange(block_, &inner);
  if (emit) emit();
  block_ = outer;
  return inner;
}

void Emitter::repeat(const Affine& begin, const Affine& end, int64_t step,
                     const std::function<void(const Affine&)>& body) {
  if (const Affine length = end - begin; length.is_constant() && length.constant() <= step) {
    if (length.constant() > 0) body(begin);
    return;
  }
  const Variable variable = function_.variable_count++;
  Block statements = capture([&] { body(Affine::variable(variable)); });
  if (!statements.empty()) {
    block_->push_back({For{variable, begin, end, step, std::move(statements)}});
  }
}

void Emitter::branch(const std::vector<Guard>& guards, const std::function<void()>& then,
                     const std::function<void()>& otherwise) {
  std::vector<Guard> open;
  for (const Guard& guard : guards) {
    if (!guard.index.is_constant()) {
      open.push_back(guard);
    } else if (guard.index.constant() < 0 || guard.index.constant() >= guard.extent) {
      if (otherwise) otherwise();
      return;
    }
  }
  if (open.empty()) {
    then();
  } else {
    block_->push_back({If{std::move(open), capture(then), capture(otherwise)}});
  }
}

}  // namespace veritune::loop
