#include <array>

#include "codegen/dialect.h"
#include "codegen/source.h"
#include "support/text.h"

namespace veritune::codegen {
namespace cuda {
namespace {

// A misaligned vector is a fault, and a slice of a Concat is aligned to its elements only.
constexpr std::string_view prelude = R"(#define INFINITY __uint_as_float(0x7f800000u)
#define NAN __uint_as_float(0x7fc00000u)
__device__ __forceinline__ void put(float* to, float2 v) {
  if ((unsigned long long)to % 8 == 0) return __stwb((float2*)to, v);
  to[0] = v.x, to[1] = v.y;
}
__device__ __forceinline__ void put(float* to, float4 v) {
  if ((unsigned long long)to % 16 == 0) return __stwb((float4*)to, v);
  to[0] = v.x, to[1] = v.y, to[2] = v.z, to[3] = v.w;
}
)";

std::string type_name(Type type) {
  // In the order of DType.
  constexpr std::array names{"unsigned char",      "signed char",    "short",          "int",
                             "long long",          "unsigned char",  "unsigned short", "unsigned",
                             "unsigned long long", "unsigned short", "float",          "double",
                             "unsigned short"};
  return names.at(static_cast<size_t>(type.dtype)) +
         (type.lanes == 1 ? "" : std::to_string(type.lanes));
}

std::string opening(const loop::Function& function) {
  std::vector<std::string> parameters;
  for (const auto& [name, dtype, is_written] : operands_of(function)) {
    parameters.push_back(fmt::format("    {}{}* __restrict__ {}", is_written ? "" : "const ",
                                     type_name({dtype}), name));
  }
  std::string text = fmt::format(
      "{0}extern \"C\" __global__ void\n#ifdef ROOMY\n__launch_bounds__({1}, "
      "1)\n#else\n__launch_bounds__({1})\n#endif\n"
      "veritune_kernel(\n{2}) {{\n",
      prelude, function.item_count, join(parameters, ",\n"));
  if (function.scratch_size > 0) {
    text += fmt::format("  __shared__ __align__(16) float scratch[{}];\n", function.scratch_size);
  }
  // Each part of it is only ever accessed as one dtype.
  for (const auto& [dtype, part] : function.scratch_parts) {
    if (dtype == DType::float32) continue;
    text += fmt::format("  {0}* {1} = ({0}*)scratch;\n", type_name({dtype}),
                        pointer_name(function, function.scratch(), dtype));
  }
  return text;
}

std::string call(loop::Op op, DType from, Type to, Text operand) {
  if (op == loop::Op::abs) return fmt::format("fabs({})", operand);
  if (op == loop::Op::sqrt) return fmt::format("sqrt({})", operand);
  ensure(op == loop::Op::bitcast, "CUDA's other operations have operators");
  if (from == to.dtype) return operand;
  if (to.dtype == DType::float32) return fmt::format("__uint_as_float({})", operand);
  if (to.dtype == DType::float64) return fmt::format("__longlong_as_double({})", operand);
  const char* bits = from == DType::float32   ? "__float_as_uint({})"
                     : from == DType::float64 ? "__double_as_longlong({})"
                                              : "{}";
  return c_cast(type_name(to), fmt::format(fmt::runtime(bits), operand));
}

constexpr Vectors vectors{
    .of =
        [](Type type, std::span<const std::string> scalars) {
          const std::vector same(type.lanes, scalars[0]);
          return fmt::format("make_{}({})", type_name(type),
                             scalars.size() == 1 ? join(same) : join(scalars));
        },
    .lane = [](Text vector, int lane) { return fmt::format("{}.{}", vector, "xyzw"[lane]); },
    .load =
        [](int lanes, Text buffer, Text index) {
          return fmt::format("*(const float{}*)&{}[{}]", lanes, buffer, index);
        },
    .store =
        [](int lanes, Text buffer, Text index, Text value) {
          return buffer == "result"
                     ? fmt::format("put(&result[{}], {})", index, value)
                     : fmt::format("*(float{}*)&{}[{}] = {}", lanes, buffer, index, value);
        },
};

constexpr Dialect dialect{
    .vectors = &vectors,
    .calls_fma = true,
    .task = "blockIdx.x",
    .item = "threadIdx.x",
    .barrier = "__syncthreads()",
    .opening = opening,
    .type_name = type_name,
    .element_name = [](DType dtype) { return type_name({dtype}); },
    .call = call,
    .from_mask = [](int /*lanes*/, Text comparison) { return comparison; },
    .to_mask = [](Type /*type*/, Text bools) { return bools; },
};

}  // namespace
}  // namespace cuda

std::string print_cuda(const loop::Function& function) {
  return print_c_like(function, cuda::dialect);
}

}  // namespace veritune::codegen
