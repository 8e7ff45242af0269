// Loop IR as source code in the manner of C. A dialect spells what C itself has no word for.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "loop/loop.h"

namespace veritune::codegen {

/// A signed type for indices, and its unsigned twin.
struct IndexType {
  std::string_view name;
  std::string_view unsigned_name;
};

struct Dialect {
  using Text = const std::string&;
  using Type = loop::RegisterType;

  IndexType narrow;  ///< of 32 bits, used unless an index could overflow it
  IndexType wide;
  std::string_view task;
  std::string_view item;
  std::string_view barrier;
  /// Everything up to the first statement. It defines each buffer under its `pointer_name`.
  std::string (*opening)(const loop::Function& function);
  /// A bool is an unsigned byte, and a 16-bit float an unsigned integer.
  std::string (*type_name)(Type type);
  /// From one scalar for all lanes, or one for each.
  std::string (*vector_of)(Type type, std::span<const std::string> scalars);
  std::string (*lane_of)(Text vector, int lane);
  /// Of several consecutive elements, aligned as one is.
  std::string (*load)(int lanes, Text buffer, Text index);
  std::string (*store)(int lanes, Text buffer, Text index, Text value);
  /// An operation from `abs` on, which has no operator, by the type of its result.
  std::string (*call)(loop::Op op, Type type, Text operand);
  /// Between bools and what comparing vectors gives, or `?:` takes to choose between that type's.
  std::string (*from_mask)(int lanes, Text comparison);
  std::string (*to_mask)(Type type, Text bools);
};

/// The buffer's own name, but the scratch has one for each dtype that it holds.
std::string pointer_name(const loop::Function& function, loop::Buffer buffer, DType dtype);

/// Nothing from a model but numbers reaches the text.
std::string print_c_like(const loop::Function& function, const Dialect& dialect);

/// A float32 constant that reads back exactly.
std::string float_literal(float value);

}  // namespace veritune::codegen
