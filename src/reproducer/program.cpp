#include "reproducer/program.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>

#include "codegen/c_like.h"
#include "reproducer_template.h"
#include "runtime/opencl/devices.h"
#include "support/text.h"

namespace veritune {
namespace {

using codegen::float_literal;

/// Of a larger result, the program lists this many elements around the first wrong one. A checksum
/// covers the rest only if the probe is exact.
constexpr int64_t most_listed_exact = 1 << 12;
constexpr int64_t most_listed_inexact = 1 << 18;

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

std::string float_array(std::string_view name, std::span<const float> values) {
  std::string text = fmt::format("static const float {}[] = {{", name);
  for (size_t i = 0; i < values.size(); ++i) {
    text += (i % 8 == 0 ? "\n  " : " ") + float_literal(values[i]) + ",";
  }
  return text + "\n};\n";
}

std::string argument_of(const probe::Recipe& recipe, int64_t size,
                        const format::PackingT& packing) {
  const probe::Needles& needles = recipe.needles;
  const bool is_scalar = packing.extents.empty();
  return fmt::format(
      "  {{{}, {}, {{{}}}, {{{}}}, {},\n   {}u, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}}},\n",
      size, packing.extents.size(), is_scalar ? "0" : join(packing.extents),
      is_scalar ? "0" : join(packing.strides), packing.offset, recipe.seed, recipe.low, recipe.high,
      recipe.exponent, int{recipe.odd}, float_literal(recipe.density), float_literal(recipe.phase),
      float_literal(recipe.background), needles.stride, needles.period, needles.position,
      float_literal(needles.value));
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

std::string answer_of(const protocol::ProbeT& probe, int64_t wrong_element) {
  const bool is_exact = probe.tolerances.empty();
  const int64_t size = std::ssize(probe.expected);
  const int64_t count = std::min(size, is_exact ? most_listed_exact : most_listed_inexact);
  const int64_t first = std::clamp<int64_t>(wrong_element - count / 2, 0, size - count);

  return fmt::format(
             "#define RESULT_SIZE {}\n#define EXACT {}\n#define CHECKSUM {}u\n#define FIRST_LISTED "
             "{}\n",
             size, int{is_exact}, checksum_of(probe.expected), first) +
         float_array("expected", std::span(probe.expected).subspan(first, count)) +
         (is_exact ? float_array("tolerance", std::array{0.0F})
                   : float_array("tolerance", std::span(probe.tolerances).subspan(first, count)));
}

}  // namespace

std::string print_program(const Candidate& candidate, const Verdict& verdict,
                          const Accelerator& device) {
  const protocol::InstallT& probes = candidate.probes->contents;
  const protocol::ProbeT& probe = *probes.probes.at(verdict.probe);
  const format::CodeT& code = *candidate.code;
  std::string data;
  const auto define = [&](std::string_view name, const auto& value) {
    data += fmt::format("#define {} {}\n", name, value);
  };
  define("DEVICE", string_literal(device.name.substr(0, device.name.rfind(" #"))));
  define("DRIVER", string_literal(device.driver));
  define("ROUNDS_DIVISION", int{device.accuracy.rounds_division});
  define("OPTIONS", string_literal(opencl::build_options(device)));
  define("GROUPS", code.tasks);
  define("GROUP_SIZE", code.items);
  define("LAUNCHES", 2 * shipping_launches);
  define("RUN", probes.run);
  define("PITCH", probes.pitch);
  define("ARGUMENTS", code.packings.size());
  data += fmt::format(
      "\nstatic const char* source[] = {{\n{}}};\n\nstatic const struct argument arguments[] = "
      "{{\n",
      source_lines(code.source));
  for (size_t i = 0; i < code.packings.size(); ++i) {
    data += argument_of(protocol::to_recipe(probe.recipes.at(i)), probes.sizes.at(i),
                        *code.packings[i]);
  }
  data += "  {0},\n};\n\n" + answer_of(probe, verdict.element);

  constexpr std::string_view marker = "/* THE CASE */\n";
  std::string program(reproducer_template);
  return program.replace(program.find(marker), marker.size(), data);
}

}  // namespace veritune
