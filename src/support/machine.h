#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/accelerator.h"

namespace veritune {

/// The instruction sets that code is generated for. The x86 ones are the psABI's levels 1, 3, 4.
enum class Isa : uint8_t { sse2, avx2, avx512, neon };

struct IsaTraits {
  std::string_view name;
  std::string_view triple;
  std::string_view llvm_cpu;
  int lanes;  ///< of float32
  int registers;
};

const IsaTraits& traits_of(Isa isa);
std::optional<Isa> isa_named(std::string_view name);

/// What schedules are chosen for.
struct Machine {
  std::string name;
  Isa isa = Isa::sse2;
  int threads = 1;
  /// Data cache sizes in bytes: two levels per core, and the shared last level.
  int64_t l1 = int64_t{32} << 10;
  int64_t l2 = int64_t{512} << 10;
  int64_t l3 = int64_t{8} << 20;
  /// Where kernels run, if not on the processor that the rest describes.
  std::optional<Accelerator> accelerator = {};
};

inline constexpr int max_threads = 1024;

/// The number of threads that a request means: 0 asks for one per available processor.
int resolve_threads(int64_t requested);

bool host_supports(Isa isa);

/// Throws UnsupportedError unless code for the instruction set of that name can run here.
void require_host_support(std::string_view isa_name);

Machine host_machine(int threads);

}  // namespace veritune
