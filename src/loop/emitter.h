#pragma once

#include <functional>
#include <span>
#include <vector>

#include "loop/loop.h"

namespace veritune::loop {

/// Appends statements to a function, folding those whose outcome is already known.
class Emitter {
 public:
  explicit Emitter(Function& function) : function_(function), block_(&function.body) {}

  Affine let(IndexOp op, const Affine& left, const Affine& right);

  Register literal(Scalar value, int lanes);
  /// The result has the dtype that the operation gives, or for a conversion the one named.
  Register compute(Op op, const std::vector<Register>& operands);
  Register compute(Op op, Register operand, DType dtype);
  void update(Register to, Op op, const std::vector<Register>& operands);
  /// It has the dtype of `fill`.
  Register load(int lanes, const Address& from, const std::vector<Guard>& guards, Scalar fill);
  /// One of a register's lanes, in each of `lanes`.
  Register broadcast(Register from, int lane, int lanes);
  /// Loads into a register that exists already.
  void reload(Register to, const Address& from, const std::vector<Guard>& guards);
  /// `product` is complete but for its `otherwise`.
  void multiply(MatrixProduct product, const std::function<void()>& otherwise);
  void store(const Address& to, Register value);
  void prefetch(Buffer buffer, const Affine& index);
  /// Nothing, if a task has one item.
  void barrier();
  /// The registers of each item's partner: in each run of 2 * `distance` items, the two halves are
  /// paired off. `room` is scratch for all of them, of every item.
  std::vector<Register> exchange(std::span<const Register> values, int64_t distance,
                                 const Extent& room);

  void repeat(const Affine& begin, const Affine& end, int64_t step,
              const std::function<void(const Affine&)>& body);
  void branch(const std::vector<Guard>& guards, const std::function<void()>& then,
              const std::function<void()>& otherwise = nullptr);

  /// Emits `count` chains that share at most what they start by loading, and lets their arithmetic
  /// take turns. A processor overlaps only instructions that lie near each other.
  void interleave(size_t count, const std::function<void(size_t)>& chain);

  /// Deals the numbers below `count` out to the task's items, in turn.
  void share(const Extent& count, const std::function<void(const Affine&)>& body);
  /// The coordinates of a position in a row-major array of that shape.
  Access unflatten(Affine position, const Extents& shape);
  Extent allocate(DType dtype, const Extent& count) { return function_.allocate(dtype, count); }

  Affine item() const { return function_.item_count > 1 ? Affine::variable(function_.item) : 0; }
  Buffer scratch() const { return function_.scratch(); }
  int lanes(Register number) const { return function_.registers[number].lanes; }
  DType dtype(Register number) const { return function_.registers[number].dtype; }

 private:
  Block capture(const std::function<void()>& emit);

  Function& function_;
  Block* block_;
};

}  // namespace veritune::loop
