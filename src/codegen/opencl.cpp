#include "codegen/opencl.h"

#include "codegen/c_like.h"
#include "support/text.h"

namespace veritune::codegen {
namespace {

using Text = Dialect::Text;

std::string width(int lanes) {
  return lanes == 1 ? "" : std::to_string(lanes);
}

std::string opening(const loop::Function& function) {
  std::vector<std::string> parameters;
  std::string statements;
  for (loop::Buffer buffer = 0; buffer <= function.result(); ++buffer) {
    const std::string name = buffer_name(function, buffer);
    parameters.push_back(fmt::format("    __global {0}float* restrict {1}, uint {1}_offset",
                                     buffer == function.result() ? "" : "const ", name));
    statements += fmt::format("  {0} += {0}_offset;\n", name);
  }
  if (function.scratch_size > 0) {
    statements += fmt::format("  __local float scratch[{}];\n", function.scratch_size);
  }
  return fmt::format(
      "#pragma OPENCL FP_CONTRACT ON\n"
      "__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void veritune_kernel(\n{}) {{\n{}",
      function.item_count, join(parameters, ",\n"), statements);
}

std::string call(loop::Op op, int lanes, Text operand) {
  switch (op) {
    case loop::Op::abs: return fmt::format("fabs({})", operand);
    case loop::Op::sqrt: return fmt::format("sqrt({})", operand);
    case loop::Op::low_half: return operand + ".lo";
    case loop::Op::high_half: return operand + ".hi";
    // The sum's low bits are the biased exponent: 8388735 is 2^23 + 127.
    case loop::Op::power_of_two:
      return fmt::format("as_float{0}(as_uint{0}({1} + 8388735.0f) << 23)", width(lanes), operand);
    default: throw InternalError("OpenCL was asked for an operation that has an operator");
  }
}

constexpr Dialect opencl{
    .narrow = {"int", "uint"},
    .wide = {"long", "ulong"},
    .task = "get_group_id(0)",
    .item = "get_local_id(0)",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE)",
    .opening = opening,
    .vector_type = [](int lanes) { return "float" + width(lanes); },
    .vector_of =
        [](int lanes, std::span<const std::string> scalars) {
          return fmt::format("(float{})({})", lanes, join(scalars));
        },
    .lane_of = [](Text vector, int lane) { return fmt::format("{}.s{:x}", vector, lane); },
    .load = [](int lanes, Text buffer,
               Text index) { return fmt::format("vload{}(0, &{}[{}])", lanes, buffer, index); },
    .store =
        [](int lanes, Text buffer, Text index, Text value) {
          return fmt::format("vstore{}({}, 0, &{}[{}])", lanes, value, buffer, index);
        },
    .call = call,
};

}  // namespace

std::string print_opencl(const loop::Function& function) {
  return print_c_like(function, opencl);
}

}  // namespace veritune::codegen
