#include "reproducer/program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <sstream>

#include "codegen/dialect.h"
#include "reproducer_templates.h"
#include "runtime/gpu/cuda/compiler.h"
#include "runtime/gpu/opencl/devices.h"
#include "support/text.h"

namespace veritune {
namespace {

std::string float_literal(float value) {
  return codegen::c_real(Scalar::of(value));
}

/// Of a larger result, the program lists this many elements around the first wrong one. A checksum
/// covers the rest only if the probe is exact.
constexpr int64_t most_listed_exact = 1 << 12;
constexpr int64_t most_listed_inexact = 1 << 18;
constexpr int64_t most_listed_bytes = 1 << 24;

/// Whatever a driver calls itself stays text.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char letter : text) {
    if (letter == '\n') {
      literal += "\\n";
    } else if (letter == '"' || letter == '\\' || letter < ' ' || letter > '~' ||
               (letter == '?' && literal.back() == '?')) {
      literal += fmt::format("\\{:03o}", letter);
    } else {
      literal += static_cast<char>(letter);
    }
  }
  return literal + '"';
}

std::string source_lines(const std::string& source) {
  std::istringstream lines(source);
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    text += "  " + string_literal(line + '\n') + ",\n";
  }
  return text;
}

/// `declaration` is such as "float tolerance".
template <class Show>
std::string array_of(std::string_view declaration, int64_t count, Show show) {
  std::string text = fmt::format("static const {}[] = {{", declaration);
  for (int64_t i = 0; i < count; ++i) text += (i % 8 == 0 ? "\n  " : " ") + show(i) + ",";
  return text + "\n};\n";
}

std::string literal_of(const Scalar& scalar) {
  const auto number = scalar.as<double>();
  if (scalar.dtype == DType::float32 ||
      (scalar.dtype == DType::float64 && !std::isfinite(number))) {
    return float_literal(scalar.as<float>());
  }
  return scalar.dtype == DType::float64 ? fmt::format("{:a}", number)
                                        : fmt::format("(element){}u", scalar.bits);
}

std::string result_type(DType dtype) {
  const bool is_real = is_float(dtype) && !is_narrow(dtype);
  const bool is_signed = kind_of(dtype) == 'i';
  return fmt::format(
      "typedef {} element;\ntypedef {} printed;\n#define FORMAT \"{}\"\n#define IS_FLOAT32 "
      "{}\n#define NARROW_INFINITY {}\n",
      dtype == DType::float32 ? "float"
      : is_real               ? "double"
                : fmt::format("{}_t", name_of(integer_dtype(size_of(dtype), is_signed))),
      is_real     ? "double"
      : is_signed ? "long long"
                  : "unsigned long long",
      dtype == DType::float32 ? "%.9g"
      : is_real               ? "%.17g"
      : is_signed             ? "%lld"
                              : "%llu",
      int{dtype == DType::float32}, is_narrow(dtype) ? Scalar::of(dtype, INFINITY).bits : 0);
}

/// The template has the recipes of float32 only. Any other buffer is listed under that name.
std::string listed_content(const std::string& name, const probe::Recipe& recipe, DType dtype,
                           int64_t size, const probe::Packing& packing) {
  if (dtype == DType::float32 && !recipe.wild) return "";
  const Tensor content({dtype, {packing.size()}});
  if (content.type().byte_count() > most_listed_bytes) {
    throw DeviceError("its inputs are too large to list");
  }
  probe::generate(recipe, dtype, size, packing, content.bytes());
  return array_of("unsigned char " + name, content.type().byte_count(), [&](int64_t i) {
    return std::to_string(std::to_integer<int>(content.bytes()[i]));
  });
}

std::string argument_of(const probe::Recipe& recipe, int64_t size, const format::PackingT& packing,
                        const std::string& content) {
  const probe::Needles& needles = recipe.needles;
  const bool is_scalar = packing.extents.empty();
  return fmt::format(
      "  {{{}, {}, {{{}}}, {{{}}}, {},\n   {}u, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, "
      "{}}},\n",
      size, packing.extents.size(), is_scalar ? "0" : join(packing.extents),
      is_scalar ? "0" : join(packing.strides), packing.offset, recipe.seed, recipe.low, recipe.high,
      recipe.exponent, int{recipe.odd}, float_literal(recipe.density), float_literal(recipe.phase),
      float_literal(recipe.background), needles.stride, needles.period, needles.position,
      float_literal(needles.value), packing.width, content);
}

/// As the template's `mix`.
uint64_t checksum_of(std::span<const float> values) {
  uint64_t sum = 0;
  for (const float value : values) {
    sum = (sum ^ (std::isnan(value) ? 1 : std::bit_cast<uint32_t>(value == 0 ? 0.0F : value))) *
          0x100000001b3;
  }
  return sum;
}

std::string answer_of(const format::ProbeT& probe, const Tensor& expected, int64_t wrong_element) {
  const bool is_float32 = expected.dtype() == DType::float32;
  const bool is_exact = probe.tolerances.empty();
  const int64_t size = expected.size();
  const int64_t count =
      std::min(size, is_exact && is_float32 ? most_listed_exact : most_listed_inexact);
  const int64_t first = std::clamp<int64_t>(wrong_element - count / 2, 0, size - count);

  return fmt::format(
             "#define RESULT_SIZE {}\n#define EXACT {}\n#define CHECKSUM {}u\n#define FIRST_LISTED "
             "{}\n",
             size, int{is_exact}, is_float32 ? checksum_of(expected.elements<float>()) : 0, first) +
         result_type(expected.dtype()) +
         array_of("element expected", count,
                  [&](int64_t i) { return literal_of(expected.element(first + i)); }) +
         array_of("float tolerance", is_exact ? 1 : count, [&](int64_t i) {
           return float_literal(is_exact ? 0 : probe.tolerances[first + i]);
         });
}

/// The kernel, and how it is built.
std::string kernel_text(const format::CodeT& code, const Accelerator& device) {
  if (device.api == Api::vulkan) {
    return fmt::format(
               "#define LOCAL_BYTES {}\n\n/* kernel.comp, as glslang compiles it for Vulkan 1.1. "
               "*/\n",
               code.scratch) +
           array_of("uint32_t spirv", std::ssize(code.spirv),
                    [&](int64_t i) { return fmt::format("{:#x}", code.spirv[i]); });
  }
  return fmt::format(
      "#define ROUNDS_DIVISION {}\n#define OPTIONS {}\n\nstatic const char* source[] = {{\n{}}};\n",
      int{device.accuracy.rounds_division},
      device.api == Api::cuda ? join(cuda::arithmetic_options, ", ", string_literal)
                              : string_literal(opencl::build_options(device)),
      source_lines(code.source));
}

std::string with_parts(Api api, const std::string& data) {
  std::string program = fmt::format(
      "/* Runs one {} kernel on inputs whose result is known, and says what it gets wrong.\n *\n"
      " *   cc reproducer.c {} -o reproducer && ./reproducer [PART OF A DEVICE'S NAME]\n *\n"
      " * Exits with 0 if every launch is right, 1 if one is not, and 2 if it cannot try. */\n{}",
      title_of(api), kit_for(api).libraries, common_template);
  // The later one first, so that nothing is looked for in a device's name.
  for (const auto& [marker, text] :
       {std::pair<std::string_view, std::string_view>("/* THE DRIVER */\n", kit_for(api).driver),
        {"/* THE CASE */\n", data}}) {
    program.replace(program.find(marker), marker.size(), text);
  }
  return program;
}

}  // namespace

const Kit& kit_for(Api api) {
  // In the order of Api.
  static constexpr std::array<Kit, all_apis.size()> kits{{
      {opencl_template, "-lOpenCL", "kernel.cl", "OpenCL C", "PoCL or Oclgrind"},
      {cuda_template, "-lcuda -lnvrtc", "kernel.cu", "CUDA C++", "another release of NVRTC"},
      {vulkan_template, "-lvulkan", "kernel.comp", "GLSL", "lavapipe or another vendor's"},
  }};
  return kits.at(static_cast<size_t>(api));
}

std::string print_program(const Candidate& candidate, const KernelVerdict& verdict,
                          const Accelerator& device) {
  const format::ProbesT& probes = candidate.probes->contents;
  const format::ProbeT& probe = *probes.probes.at(verdict.probe);
  const format::CodeT& code = *candidate.code;
  std::string data;
  const auto define = [&](std::string_view name, const auto& value) {
    data += fmt::format("#define {} {}\n", name, value);
  };
  define("DEVICE", string_literal(device.name.substr(0, device.name.rfind(" #"))));
  define("DRIVER", string_literal(device.driver));
  define("GROUPS", code.tasks);
  define("GROUP_SIZE", code.items);
  define("LAUNCHES", 2 * shipping_launches);
  define("RUN", probes.run);
  define("PITCH", probes.pitch);
  define("ARGUMENTS", code.packings.size());
  data += kernel_text(code, device) + "\n";
  std::string arguments;
  for (size_t i = 0; i < code.packings.size(); ++i) {
    const probe::Recipe recipe = format::to_recipe(probe.recipes.at(i));
    const std::string name = fmt::format("content{}", i);
    const std::string content =
        listed_content(name, recipe, format::dtype_of(probes, i), probes.sizes.at(i),
                       format::to_packing(*code.packings[i]));
    data += content;
    arguments +=
        argument_of(recipe, probes.sizes[i], *code.packings[i], content.empty() ? "NULL" : name);
  }
  data +=
      fmt::format("static const struct argument arguments[] = {{\n{}  {{0}},\n}};\n\n{}", arguments,
                  answer_of(probe, format::answer_of(probes, verdict.probe), verdict.element));
  return with_parts(device.api, data);
}

}  // namespace veritune
