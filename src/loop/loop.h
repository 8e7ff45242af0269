// The loop IR: the code of one task of one kernel.
//
//  - Indices are affine in 64-bit variables, and count elements of the dtype that is loaded or
//    stored. A Let binds whatever is not affine to a variable. Variable 0 is the task's number.
//    Their coefficients may be open, and a launch then gives a length for each symbol.
//  - A register is a vector with a fixed dtype and number of lanes. It is visible from its first
//    assignment to the end of that block, and may be assigned again.
//  - Arithmetic is IEEE 754, rounded to nearest. `max` and `min` propagate NaN. `fma` rounds once
//    or twice, as the target prefers. Nothing is reassociated. Integers wrap. 16-bit floats are
//    only moved, selected and bitcast, but that a processor can convert float16 to float32.
//  - Some operations take only part of their dtype's values. loop/elementwise.h guards them.
//  - An argument and the result have one dtype each, and so has each part of the scratch.
//  - No two buffers overlap, unless both are only read. Tasks write disjoint parts of the result,
//    and each running task has the scratch buffer to itself.
//  - A task may be a group of items, which all run its code, in any order or at once. Each has its
//    own registers and variables, and they share the scratch. An item may read or overwrite what
//    another has touched only after a Barrier.
//  - A device may run the items in subgroups of any power of two, which can Shuffle registers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tensor/affine.h"
#include "tensor/scalar.h"

namespace veritune::loop {

using Variable = size_t;
using Register = size_t;

/// The kernel's arguments are numbered first, then its result, then its scratch.
using Buffer = size_t;

inline constexpr Variable task_variable = 0;

/// Holds for a lane if 0 <= index + lane * lane_stride < extent.
struct Guard {
  Affine index;
  Extent extent = 1;
  Extent lane_stride = 0;

  auto key() const { return std::tie(index, extent.form(), lane_stride.form()); }
  bool operator==(const Guard& other) const { return key() == other.key(); }
  auto operator<=>(const Guard& other) const { return key() <=> other.key(); }
};

struct RegisterType {
  DType dtype = DType::float32;
  int lanes = 1;
  bool operator==(const RegisterType&) const = default;
};

/// Moves each lane by position * stride. Unless 0 <= position < extent, the lane touches no memory.
struct Indirection {
  Register positions;  ///< of int64, with one lane for all or one for each
  Extent stride;
  Extent extent;

  auto key() const { return std::tie(positions, stride.form(), extent.form()); }
  bool operator==(const Indirection& other) const { return key() == other.key(); }
  auto operator<=>(const Indirection& other) const { return key() <=> other.key(); }
};

/// The elements index + lane * lane_stride, for the first `active` lanes.
struct Address {
  Buffer buffer = 0;
  Affine index;
  Extent lane_stride = 1;
  int active = 1;
  std::optional<Indirection> indirection = {};
  /// If set, only the lanes below it are active. It is at least 1.
  std::optional<Affine> mask = {};

  auto key() const {
    return std::tie(buffer, index, lane_stride.form(), active, indirection, mask);
  }
  bool operator==(const Address& other) const { return key() == other.key(); }
  auto operator<=>(const Address& other) const { return key() <=> other.key(); }
};

enum class Op : uint8_t {
  add,
  sub,
  mul,
  div,  ///< of integers, truncates; the divisor is not 0, nor -1
  rem,  ///< of integers, likewise
  max,
  min,
  less,
  equal,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,   ///< by less than the width
  shift_right,  ///< likewise; arithmetic for a signed dtype
  fma,          ///< a * b + c
  /// Adds to each int32 lane of c four products: of a's 4 uint8 lanes, and that lane's 4 of b's
  /// int8 lanes. It has at least 4 lanes, and only a processor has it.
  dot,
  /// The same for up to 8 pairs of operands before c, of which each a is int8, and each b is uint8
  /// and below 16. All of their products add up to less than 2^16.
  nibble_dot,
  select,
  neg,  ///< this and the next two take floats
  abs,
  sqrt,
  convert,  ///< not to bool; a float that becomes an integer truncates, and must fit
  bitcast,
  low_half,  ///< the result has half of the operand's lanes
  high_half,
  broadcast,  ///< of one lane to all of the result's
};

enum class IndexOp : uint8_t {
  div,  ///< of a non-negative index by a positive extent
  min,
  max,
};

struct Let {
  Variable variable;
  IndexOp op;
  Affine left;
  Affine right;
};

struct Literal {
  Register to;
  Scalar value;
};

struct Compute {
  Register to;
  Op op;
  std::vector<Register> operands;
};

/// A lane that is not active, or fails a guard, touches no memory and gets `fill`.
struct Load {
  Register to;
  Address from;
  std::vector<Guard> guards;
  Scalar fill;
};

struct Store {
  Address to;
  Register value;
};

/// A hint with no effect on the result. The element need not exist.
struct Prefetch {
  Buffer buffer;
  Affine index;
};

/// Waits for all of the task's items. Only loops whose bounds use no variable may enclose it.
struct Barrier {};

/// Ends the task with an error. It stands where there was code that the check could not reach.
struct Trap {};

struct Statement;
using Block = std::vector<Statement>;

/// for (variable = begin; variable < end; variable += step)
struct For {
  Variable variable;
  Affine begin;
  Affine end;
  int64_t step;
  Block body;
};

/// Takes `then` if all of its guards hold for lane 0.
struct If {
  std::vector<Guard> guards;
  Block then;
  Block otherwise;
};

/// Each item gets the registers of the one whose number differs from its own in the bit `distance`.
/// Where those two are not in one subgroup, `otherwise` does the same through scratch. As for a
/// Barrier, all items must reach it.
struct Shuffle {
  int64_t distance;
  std::vector<Register> to;  ///< already assigned, and of 32 bits
  std::vector<Register> from;
  Block otherwise;
};

/// Adds to the sums of a subgroup's tiles the products of 32 terms of 16-bit floats. The subgroup
/// has 32 items, of which item 4 * g + t has the tile in row g and column t of a grid, and brings
/// the terms from 8 * t on. Without matrix units, `otherwise` adds them from scratch instead.
struct MatrixProduct {
  std::vector<Register> sums;  ///< row by row
  std::vector<Register>
      left;  ///< for each row of the item's tile, of which there is an even number
  /// Number j is for column 2 * j + g % 2 of the tiles in column g / 2.
  std::vector<Register> right;
  Block otherwise;
};

/// The code that does a statement's work with no subgroup, if it is one that uses them.
template <class AnyStatement>
auto* without_subgroups(AnyStatement& statement) {
  auto* shuffle = std::get_if<Shuffle>(&statement.kind);
  auto* product = std::get_if<MatrixProduct>(&statement.kind);
  return shuffle != nullptr   ? &shuffle->otherwise
         : product != nullptr ? &product->otherwise
                              : nullptr;
}

struct Statement {
  std::variant<Let, Literal, Compute, Load, Store, Prefetch, Barrier, Trap, For, If, Shuffle,
               MatrixProduct>
      kind;
};

struct Function {
  std::vector<DType> dtypes;                ///< of each argument, and of the result
  Extent scratch_size = 0;                  ///< in words of 4 bytes
  std::map<DType, Interval> scratch_parts;  ///< from the first to the last element of each dtype
  std::vector<Symbol> symbols;
  Extent task_count = 1;
  int64_t item_count = 1;  ///< of each task
  Variable item = 0;       ///< the item's number, if there are several
  /// A launch may then start at any task, so that a long one can be cut into pieces.
  bool has_first_task = false;
  size_t variable_count = 1;
  std::vector<RegisterType> registers;
  Block body;

  Buffer result() const { return dtypes.size() - 1; }
  Buffer scratch() const { return dtypes.size(); }
  bool is_open() const { return !symbols.empty(); }
  Extent scratch_bytes() const { return 4 * scratch_size; }

  Register add_register(RegisterType type) {
    registers.push_back(type);
    return registers.size() - 1;
  }

  /// The index of `count` new elements of scratch, which start on a cache line.
  Extent allocate(DType dtype, const Extent& count);
};

/// Calls `visit` on every statement, outer ones first. It serves const and mutable blocks.
template <class Statements, class Visit>
void for_each_statement(Statements& block, const Visit& visit) {
  for (auto& statement : block) {
    visit(statement);
    if (auto* repeated = std::get_if<For>(&statement.kind)) {
      for_each_statement(repeated->body, visit);
    } else if (auto* branch = std::get_if<If>(&statement.kind)) {
      for_each_statement(branch->then, visit);
      for_each_statement(branch->otherwise, visit);
    } else if (auto* plain = without_subgroups(statement)) {
      for_each_statement(*plain, visit);
    }
  }
}

/// Whether any indirection that it has is the same for all lanes.
inline bool moves_as_one(const Function& function, const Address& address) {
  return !address.indirection || function.registers[address.indirection->positions].lanes == 1;
}

/// The words of scratch that Function::allocate takes.
Extent scratch_words(DType dtype, const Extent& count);

/// Throws InternalError if the function breaks a rule of scope, types or arity.
void verify(const Function& function);

/// "a0", "a1" and so on, then "result" and "scratch".
std::string buffer_name(const Function& function, Buffer buffer);
std::string print(const Function& function);

}  // namespace veritune::loop
