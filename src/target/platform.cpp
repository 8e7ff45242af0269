#include "target/platform.h"

#include <algorithm>
#include <array>

#include "support/error.h"
#include "support/text.h"

namespace veritune {
namespace {

// Both in the order of their enumerations.
constexpr std::array<IsaTraits, 4> isas{{
    {"sse2", "x86_64", "x86-64", 4, 16},
    {"avx2", "x86_64", "x86-64-v3", 8, 16},
    {"avx512", "x86_64", "x86-64-v4", 16, 32},
    {"neon", "aarch64", "generic", 4, 32},
}};
constexpr std::array<std::string_view, 3> systems{"Linux", "Android", "macOS"};

Isa host_isa() {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return !avx2 ? Isa::sse2 : avx512 ? Isa::avx512 : Isa::avx2;
#elif defined(__aarch64__)
  return Isa::neon;
#else
#error "Veritune generates code for x86-64 and AArch64 only"
#endif
}

}  // namespace

const IsaTraits& traits_of(Isa isa) {
  return isas[static_cast<size_t>(isa)];
}

std::optional<Isa> isa_named(std::string_view name) {
  const auto found = std::ranges::find(isas, name, &IsaTraits::name) - isas.begin();
  return found < std::ssize(isas) ? std::optional(static_cast<Isa>(found)) : std::nullopt;
}

bool includes(Isa own, Isa needed) {
  return traits_of(own).architecture == traits_of(needed).architecture && own >= needed;
}

std::string_view name_of(System system) {
  return systems[static_cast<size_t>(system)];
}

std::optional<System> system_named(std::string_view name) {
  const auto found = std::ranges::find(systems, name) - systems.begin();
  return found < std::ssize(systems) ? std::optional(static_cast<System>(found)) : std::nullopt;
}

std::string triple_of(const Platform& platform) {
  constexpr std::array endings{"linux-gnu", "linux-android", "apple-darwin"};
  return fmt::format("{}-{}", traits_of(platform.isa).architecture,
                     endings[static_cast<size_t>(platform.system)]);
}

Platform parse_triple(std::string_view triple) {
  const bool is_x86 = triple.starts_with("x86_64-") || triple.starts_with("amd64-");
  const bool is_arm = triple.starts_with("aarch64-") || triple.starts_with("arm64-");
  const std::string_view unversioned = triple.substr(0, triple.find_last_not_of("0123456789.") + 1);
  const bool is_android = unversioned.ends_with("-linux-android");
  const bool is_mac = unversioned.ends_with("-darwin") || unversioned.ends_with("-macos") ||
                      unversioned.ends_with("-macosx");
  const bool is_linux = triple.ends_with("-linux") || triple.ends_with("-linux-gnu");
  if (!(is_x86 || is_arm) || !(is_android || is_mac || is_linux)) {
    throw UnsupportedError(
        "there is no code generator for {}; a triple is x86_64 or aarch64, and then -linux-gnu, "
        "-linux-android or -apple-darwin",
        quote(triple));
  }
  const System other = is_android ? System::android : System::gnu_linux;
  return {is_arm ? Isa::neon : Isa::sse2, is_mac ? System::macos : other};
}

Platform host_platform() {
#if defined(__ANDROID__)
  return {host_isa(), System::android};
#elif defined(__APPLE__)
  return {host_isa(), System::macos};
#else
  return {host_isa(), System::gnu_linux};
#endif
}

}  // namespace veritune
