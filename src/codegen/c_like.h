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

  IndexType narrow;  ///< of 32 bits, used unless an index could overflow it
  IndexType wide;
  std::string_view task;
  std::string_view item;
  std::string_view barrier;
  /// Everything up to the first statement. It defines each buffer under its `buffer_name`.
  std::string (*opening)(const loop::Function& function);
  std::string (*vector_type)(int lanes);
  /// From one scalar for all lanes, or one for each.
  std::string (*vector_of)(int lanes, std::span<const std::string> scalars);
  std::string (*lane_of)(Text vector, int lane);
  /// Of several consecutive elements, aligned as one is.
  std::string (*load)(int lanes, Text buffer, Text index);
  std::string (*store)(int lanes, Text buffer, Text index, Text value);
  /// An operation that has no operator: abs, sqrt, power_of_two, or a half.
  std::string (*call)(loop::Op op, int lanes, Text operand);
};

/// Nothing from a model but numbers reaches the text.
std::string print_c_like(const loop::Function& function, const Dialect& dialect);

/// A float32 constant that reads back exactly.
std::string float_literal(float value);

}  // namespace veritune::codegen
