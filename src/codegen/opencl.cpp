#include "codegen/opencl.h"

#include <algorithm>
#include <array>
#include <set>

#include "codegen/c_like.h"
#include "support/text.h"

namespace veritune::codegen {
namespace {

using Text = Dialect::Text;
using Type = Dialect::Type;

std::string type_name(Type type) {
  // In the order of DType.
  constexpr std::array names{"uchar", "char",  "short",  "int",   "long",   "uchar", "ushort",
                             "uint",  "ulong", "ushort", "float", "double", "ushort"};
  return names.at(static_cast<size_t>(type.dtype)) +
         (type.lanes == 1 ? "" : std::to_string(type.lanes));
}

/// Each part of it is only ever accessed as one dtype, so the pointers may be cast.
std::string declare_scratch(const loop::Function& function) {
  std::set<DType> others;
  loop::for_each_statement(function.body, [&](const loop::Statement& statement) {
    if (const auto* load = std::get_if<loop::Load>(&statement.kind)) {
      if (load->from.buffer == function.scratch()) others.insert(load->fill.dtype);
    } else if (const auto* store = std::get_if<loop::Store>(&statement.kind)) {
      if (store->to.buffer == function.scratch()) {
        others.insert(function.registers[store->value].dtype);
      }
    }
  });
  others.erase(DType::float32);
  std::string text = fmt::format("  __local float scratch[{}]{};\n", function.scratch_size,
                                 others.empty() ? "" : " __attribute__((aligned(8)))");
  for (const DType dtype : others) {
    text += fmt::format("  __local {0}* {1} = (__local {0}*)scratch;\n", type_name({dtype}),
                        pointer_name(function, function.scratch(), dtype));
  }
  return text;
}

std::string opening(const loop::Function& function) {
  std::vector<std::string> parameters;
  std::string statements;
  for (loop::Buffer buffer = 0; buffer <= function.result(); ++buffer) {
    const std::string name = buffer_name(function, buffer);
    parameters.push_back(fmt::format("    __global {0}{1}* restrict {2}, uint {2}_offset",
                                     buffer == function.result() ? "" : "const ",
                                     type_name({function.dtypes[buffer]}), name));
    statements += fmt::format("  {0} += {0}_offset;\n", name);
  }
  if (function.scratch_size > 0) statements += declare_scratch(function);
  const bool has_float64 =
      std::ranges::count(function.registers, DType::float64, &Type::dtype) > 0 ||
      std::ranges::count(function.dtypes, DType::float64) > 0;
  return fmt::format(
      "{}#pragma OPENCL FP_CONTRACT ON\n"
      "__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void veritune_kernel(\n{}) {{\n{}",
      has_float64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "", function.item_count,
      join(parameters, ",\n"), statements);
}

/// The sum's low bits are the biased exponent: the constants are 2^23 + 127 and 2^52 + 1023.
std::string spell_power_of_two(Type type, Text exponent) {
  const bool is_wide = type.dtype == DType::float64;
  return fmt::format("as_{}(as_{}({} + {}) << {})", type_name(type),
                     type_name({is_wide ? DType::uint64 : DType::uint32, type.lanes}), exponent,
                     is_wide ? "4503599627371519.0" : "8388735.0f", is_wide ? 52 : 23);
}

std::string call(loop::Op op, Type type, Text operand) {
  switch (op) {
    case loop::Op::abs: return fmt::format("fabs({})", operand);
    case loop::Op::sqrt: return fmt::format("sqrt({})", operand);
    case loop::Op::power_of_two: return spell_power_of_two(type, operand);
    case loop::Op::convert:
      return fmt::format(fmt::runtime(type.lanes == 1 ? "({})({})" : "convert_{}({})"),
                         type_name(type), operand);
    case loop::Op::bitcast: return fmt::format("as_{}({})", type_name(type), operand);
    case loop::Op::low_half: return operand + ".lo";
    case loop::Op::high_half: return operand + ".hi";
    default: throw InternalError("OpenCL was asked for an operation that has an operator");
  }
}

// Comparing vectors gives -1 for true, in integers of the operands' size, and `?:` takes the same.
std::string from_mask(int lanes, Text comparison) {
  return lanes == 1 ? comparison : fmt::format("convert_uchar{}(-({}))", lanes, comparison);
}

std::string to_mask(Type type, Text bools) {
  const Type mask{integer_dtype(size_of(type.dtype), true), type.lanes};
  return type.lanes == 1 ? bools : "-" + call(loop::Op::convert, mask, bools);
}

constexpr Dialect opencl{
    .narrow = {"int", "uint"},
    .wide = {"long", "ulong"},
    .task = "get_group_id(0)",
    .item = "get_local_id(0)",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE)",
    .opening = opening,
    .type_name = type_name,
    .vector_of =
        [](Type type, std::span<const std::string> scalars) {
          return fmt::format("({})({})", type_name(type), join(scalars));
        },
    .lane_of = [](Text vector, int lane) { return fmt::format("{}.s{:x}", vector, lane); },
    .load = [](int lanes, Text buffer,
               Text index) { return fmt::format("vload{}(0, &{}[{}])", lanes, buffer, index); },
    .store =
        [](int lanes, Text buffer, Text index, Text value) {
          return fmt::format("vstore{}({}, 0, &{}[{}])", lanes, value, buffer, index);
        },
    .call = call,
    .from_mask = from_mask,
    .to_mask = to_mask,
};

}  // namespace

std::string print_opencl(const loop::Function& function) {
  return print_c_like(function, opencl);
}

}  // namespace veritune::codegen
