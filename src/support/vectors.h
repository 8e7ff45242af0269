// Lets a portable build use the host's widest vectors in its own hot loops.
#pragma once

#include <cstddef>
#include <type_traits>

namespace veritune {

template <size_t Bytes>
using VectorSize = std::integral_constant<size_t, Bytes>;

#ifdef __x86_64__
template <class Work>
[[gnu::target("avx512f,avx512dq,avx512bw,avx512vl"), gnu::flatten]] void with_avx512(Work work) {
  work(VectorSize<64>());
}

template <class Work>
[[gnu::target("avx2,fma"), gnu::flatten]] void with_avx2(Work work) {
  work(VectorSize<32>());
}
#endif

/// Compiles `work` for each instruction set, and calls the best with its VectorSize. The results
/// are the same in all, as long as nothing is contracted into an FMA.
template <class Work>
void with_widest_vectors(Work work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    return with_avx512(work);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return with_avx2(work);
#endif
  work(VectorSize<16>());
}

}  // namespace veritune
