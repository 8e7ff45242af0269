#include "support/machine.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "support/error.h"
#include "support/process.h"
#include "support/text.h"

namespace veritune {
namespace {

// In the order of the enumeration.
constexpr std::array<IsaTraits, 4> isas{{
    {"sse2", "x86_64-unknown-linux-gnu", "x86-64", 4, 16},
    {"avx2", "x86_64-unknown-linux-gnu", "x86-64-v3", 8, 16},
    {"avx512", "x86_64-unknown-linux-gnu", "x86-64-v4", 16, 32},
    {"neon", "aarch64-unknown-linux-gnu", "generic", 4, 32},
}};

/// The first processor's identifying lines. Virtual machines often give one model name to several
/// generations, so the family and model numbers are part of it.
std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  std::string name;
  std::string numbers;
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const std::string value = line.substr(std::min(line.find(':'), line.size() - 1) + 1);
    if (line.starts_with("model name")) {
      name = value;
    } else if (line.starts_with("cpu family") || line.starts_with("model") ||
               line.starts_with("CPU implementer") || line.starts_with("CPU part")) {
      numbers += value;
    }
  }
  return (name.empty() ? "CPU" : name.substr(1)) + numbers;
}

/// sysconf would report the last level of a whole package, and nothing on AArch64.
void read_cache_sizes(Machine& machine) {
  const std::array sizes{&machine.l1, &machine.l2, &machine.l3};
  for (int index = 0; index < 4; ++index) {
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    size_t level = 0;
    int64_t kibibytes = 0;
    std::string type;
    std::ifstream(folder + "level") >> level;
    std::ifstream(folder + "size") >> kibibytes;
    std::ifstream(folder + "type") >> type;
    if (level >= 1 && level <= sizes.size() && kibibytes > 0 && type != "Instruction") {
      *sizes[level - 1] = kibibytes << 10;
    }
  }
}

}  // namespace

const IsaTraits& traits_of(Isa isa) {
  return isas[static_cast<size_t>(isa)];
}

std::optional<Isa> isa_named(std::string_view name) {
  const auto* found = std::ranges::find(isas, name, &IsaTraits::name);
  if (found == isas.end()) return std::nullopt;
  return static_cast<Isa>(found - isas.begin());
}

int resolve_threads(int64_t requested) {
  if (requested < 0 || requested > max_threads) {
    throw InputError("threads is {}, but must be from 1 to {}, or 0 for one per processor",
                     requested, max_threads);
  }
  return requested == 0 ? std::min(available_processors(), max_threads)
                        : static_cast<int>(requested);
}

bool host_supports(Isa isa) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return isa == Isa::sse2 || (isa == Isa::avx2 && avx2) || (isa == Isa::avx512 && avx512);
#elif defined(__aarch64__)
  return isa == Isa::neon;
#else
#error "Veritune generates code for x86-64 and AArch64 only"
#endif
}

void require_host_support(std::string_view isa_name) {
  if (const std::optional<Isa> isa = isa_named(isa_name); !isa || !host_supports(*isa)) {
    throw UnsupportedError("the code needs {}, which this processor lacks; compile the model here",
                           quote(isa_name));
  }
}

Machine host_machine(int threads) {
  Machine machine{.name = processor_name(), .threads = threads};
  for (const Isa isa : {Isa::avx2, Isa::avx512, Isa::neon}) {
    if (host_supports(isa)) machine.isa = isa;
  }
  read_cache_sizes(machine);
  return machine;
}

}  // namespace veritune
