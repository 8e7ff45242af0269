#include "loop/emitter.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

#include "support/arithmetic.h"

namespace veritune::loop {

constexpr int64_t word_bytes = 4;

Extent scratch_words(DType dtype, const Extent& count) {
  return round_up(ceil_div(count * static_cast<int64_t>(size_of(dtype)), word_bytes), cache_line);
}

Extent Function::allocate(DType dtype, const Extent& count) {
  const Extent start = std::exchange(scratch_size, scratch_size + scratch_words(dtype, count));
  const auto bytes = static_cast<int64_t>(size_of(dtype));
  const Extent first = start * word_bytes / bytes;
  // An open count may fill a fixed number of lines, and an accelerator needs a fixed size.
  const Extent end = count.is_open() ? scratch_size * word_bytes / bytes : first + count;
  scratch_parts.emplace(dtype, Interval{first, first}).first->second.high = end - 1;
  return first;
}

Affine Emitter::let(IndexOp op, const Affine& left, const Affine& right) {
  if (op == IndexOp::div) {
    if (right == Affine(1)) return left;
    if (left.terms().empty() && right.is_constant()) {
      return floor_div(left.constant(), right.constant());
    }
  } else if (const Affine gap = right - left; gap.terms().empty()) {
    if (surely_at_most(0, gap.constant())) return op == IndexOp::min ? left : right;
    if (surely_at_most(gap.constant(), 0)) return op == IndexOp::min ? right : left;
  }
  const Variable variable = function_.variable_count++;
  block_->push_back({Let{variable, op, left, right}});
  return Affine::variable(variable);
}

Register Emitter::literal(Scalar value, int lanes) {
  const Register to = function_.add_register({value.dtype, lanes});
  block_->push_back({Literal{to, value}});
  return to;
}

Register Emitter::compute(Op op, const std::vector<Register>& operands) {
  RegisterType type = function_.registers[operands.back()];
  if (op == Op::low_half || op == Op::high_half) type.lanes /= 2;
  if (op == Op::less || op == Op::equal) type.dtype = DType::boolean;
  const Register to = function_.add_register(type);
  update(to, op, operands);
  return to;
}

Register Emitter::compute(Op op, Register operand, DType dtype) {
  const Register to = function_.add_register({dtype, lanes(operand)});
  update(to, op, {operand});
  return to;
}

void Emitter::update(Register to, Op op, const std::vector<Register>& operands) {
  block_->push_back({Compute{to, op, operands}});
}

Register Emitter::load(int lanes, const Address& from, const std::vector<Guard>& guards,
                       Scalar fill) {
  const Register to = function_.add_register({fill.dtype, lanes});
  block_->push_back({Load{to, from, guards, fill}});
  return to;
}

Register Emitter::broadcast(Register from, int lane, int lanes) {
  for (int half = this->lanes(from) / 2; half > 0; half /= 2) {
    from = compute((lane & half) == 0 ? Op::low_half : Op::high_half, {from});
  }
  const Register to = function_.add_register({dtype(from), lanes});
  update(to, Op::broadcast, {from});
  return to;
}

void Emitter::reload(Register to, const Address& from, const std::vector<Guard>& guards) {
  block_->push_back({Load{to, from, guards, {dtype(to)}}});
}

void Emitter::multiply(MatrixProduct product, const std::function<void()>& otherwise) {
  product.otherwise = capture(otherwise);
  block_->push_back({std::move(product)});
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

std::vector<Register> Emitter::exchange(std::span<const Register> values, int64_t distance,
                                        const Extent& room) {
  const RegisterType type = function_.registers[values[0]];
  std::vector<Register> received;
  while (received.size() < values.size()) received.push_back(literal({type.dtype}, type.lanes));
  const auto place = [&](size_t position, const Affine& owner) {
    const Affine number = owner + static_cast<int64_t>(position) * function_.item_count;
    return Address{scratch(), number * type.lanes + room, 1, type.lanes};
  };
  const auto through_scratch = [&] {
    const Affine half =
        let(IndexOp::div, item(), distance) - let(IndexOp::div, item(), 2 * distance) * 2;
    const Affine partner = item() + distance - half * (2 * distance);
    for (size_t i = 0; i < values.size(); ++i) store(place(i, item()), values[i]);
    barrier();
    for (size_t i = 0; i < values.size(); ++i) reload(received[i], place(i, partner), {});
    barrier();
  };
  if (size_of(type.dtype) == 4 && std::has_single_bit(static_cast<uint64_t>(distance))) {
    Block otherwise = capture(through_scratch);
    block_->push_back(
        {Shuffle{distance, received, {values.begin(), values.end()}, std::move(otherwise)}});
  } else {
    through_scratch();
  }
  return received;
}

void Emitter::share(const Extent& count, const std::function<void(const Affine&)>& body) {
  const int64_t items = function_.item_count;
  if (count.is_open() || count > items) return repeat(item(), count, items, body);
  if (count == items) return body(item());
  branch({{item(), count}}, [&] { body(count == 1 ? 0 : item()); });
}

Access Emitter::unflatten(Affine position, const Extents& shape) {
  const Extents strides = dense_strides(shape);
  Access coordinates;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    coordinates.push_back(shape[axis].is(1) ? 0 : let(IndexOp::div, position, strides[axis]));
    position += coordinates.back() * -strides[axis];
  }
  return coordinates;
}

Block Emitter::capture(const std::function<void()>& emit) {
  Block inner;
  Block* outer = std::exchange(block_, &inner);
  if (emit) emit();
  block_ = outer;
  return inner;
}

void Emitter::interleave(size_t count, const std::function<void(size_t)>& chain) {
  const auto is_literal = [](const Statement& it) {
    return std::holds_alternative<Literal>(it.kind);
  };
  const auto is_arithmetic = [&](const Statement& it) {
    return is_literal(it) || std::holds_alternative<Compute>(it.kind);
  };
  std::vector<Block> rests;
  size_t longest = 0;
  for (size_t i = 0; i < count; ++i) {
    Block own = capture([&] { chain(i); });
    const auto loaded = std::find_if_not(own.rbegin(), own.rend(), is_arithmetic).base();
    const auto start = std::find_if_not(loaded, own.end(), is_literal);
    std::move(own.begin(), start, std::back_inserter(*block_));
    std::move(start, own.end(), std::back_inserter(rests.emplace_back()));
    longest = std::max(longest, rests.back().size());
  }
  for (size_t step = 0; step < longest; ++step) {
    for (Block& rest : rests) {
      if (step < rest.size()) block_->push_back(std::move(rest[step]));
    }
  }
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
    const bool is_known = guard.index.terms().empty();
    const Interval value{guard.index.constant(), guard.index.constant()};
    if (!is_known || !(value.within(guard.extent) || value.misses(guard.extent))) {
      open.push_back(guard);
    } else if (value.misses(guard.extent)) {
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
