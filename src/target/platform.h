// What native code is generated for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace veritune {

/// The instruction sets that code is generated for. The x86 ones are the psABI's levels 1, 3, 4.
enum class Isa : uint8_t { sse2, avx2, avx512, neon };

struct IsaTraits {
  std::string_view name;
  std::string_view architecture;
  std::string_view llvm_cpu;
  int lanes;  ///< of float32
  int registers;
};

const IsaTraits& traits_of(Isa isa);
std::optional<Isa> isa_named(std::string_view name);

/// Whether a processor whose best is `own` runs code for `needed`.
bool includes(Isa own, Isa needed);

enum class System : uint8_t { gnu_linux, android, macos };

std::string_view name_of(System system);
std::optional<System> system_named(std::string_view name);

struct Platform {
  Isa isa = Isa::sse2;
  System system = System::gnu_linux;
};

/// Such as "aarch64-linux-android".
std::string triple_of(const Platform& platform);

/// From a triple in any usual spelling, with the instruction set that all its processors have.
/// Throws UnsupportedError for any other architecture or system.
Platform parse_triple(std::string_view triple);

Platform host_platform();

}  // namespace veritune
