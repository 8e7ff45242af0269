// As much of CUDA C++ as generated kernels use. It follows kernel.h and precedes a kernel's source.
// It includes nothing, since any header would take longer to compile than the kernel.
#pragma once

extern "C" [[gnu::visibility("default")]] emulated_cuda::Kernel emulated_kernel;

// The linker defines these if the kernel has shared memory.
extern "C" [[gnu::weak, gnu::visibility("hidden")]] char __start_emulated_shared[];
extern "C" [[gnu::weak, gnu::visibility("hidden")]] char __stop_emulated_shared[];

#define __global__
#define __device__ static
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("emulated_shared")))
// Other threads use the same memory while this one waits at a barrier.
#define __restrict__
#define __syncthreads() emulated_kernel.wait_at(__COUNTER__)

struct EmulatedIndex {
  unsigned x;
};
#define blockIdx (EmulatedIndex{emulated_kernel.block})
#define threadIdx (EmulatedIndex{emulated_kernel.thread})

/// Becomes whichever pointer the kernel takes.
struct EmulatedArgument {
  void* address;
  template <typename Element>
  __forceinline__ operator Element*() const {
    return static_cast<Element*>(address);
  }
};

/// Clang's sanitizer checks the alignment of what is copied only if the copy is not trivial.
struct EmulatedCopyCheck {
#ifdef __clang__
  EmulatedCopyCheck() = default;
  EmulatedCopyCheck(const EmulatedCopyCheck&) {}
  void operator=(const EmulatedCopyCheck&) {}
#endif
};

struct alignas(8) float2 {
  float x, y;
  [[no_unique_address]] EmulatedCopyCheck check;
};
struct alignas(16) float4 {
  float x, y, z, w;
  [[no_unique_address]] EmulatedCopyCheck check;
};
static_assert(sizeof(float2) == 8 && sizeof(float4) == 16);

#define EMULATED_BUILTIN static __forceinline__
EMULATED_BUILTIN float2 make_float2(float x, float y) {
  return {x, y};
}
EMULATED_BUILTIN float4 make_float4(float x, float y, float z, float w) {
  return {x, y, z, w};
}
EMULATED_BUILTIN void __stwb(float2* to, float2 value) {
  *to = value;
}
EMULATED_BUILTIN void __stwb(float4* to, float4 value) {
  *to = value;
}
EMULATED_BUILTIN float fma(float a, float b, float c) {
  return __builtin_fmaf(a, b, c);
}
EMULATED_BUILTIN double fma(double a, double b, double c) {
  return __builtin_fma(a, b, c);
}
EMULATED_BUILTIN float sqrt(float x) {
  return __builtin_sqrtf(x);
}
EMULATED_BUILTIN double sqrt(double x) {
  return __builtin_sqrt(x);
}
EMULATED_BUILTIN float fabs(float x) {
  return __builtin_fabsf(x);
}
EMULATED_BUILTIN double fabs(double x) {
  return __builtin_fabs(x);
}
EMULATED_BUILTIN unsigned __float_as_uint(float x) {
  return __builtin_bit_cast(unsigned, x);
}
EMULATED_BUILTIN float __uint_as_float(unsigned x) {
  return __builtin_bit_cast(float, x);
}
EMULATED_BUILTIN long long __double_as_longlong(double x) {
  return __builtin_bit_cast(long long, x);
}
EMULATED_BUILTIN double __longlong_as_double(long long x) {
  return __builtin_bit_cast(double, x);
}
