#include "fiber.h"

#include <sys/mman.h>

#include <cstddef>

namespace emulated_cuda {
namespace {

// switch_fiber saves what a callee must keep, changes the stack, restores the same, and returns.
#if defined(__x86_64__)
constexpr int frame_words = 8;  // the last aligns the stack as a call would
constexpr int return_word = 6;
asm(R"(
  .pushsection .text
  .globl switch_fiber
  .hidden switch_fiber
  .type switch_fiber, %function
switch_fiber:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
  .popsection
)");
#elif defined(__aarch64__)
constexpr int frame_words = 20;
constexpr int return_word = 1;
asm(R"(
  .macro each_pair operation
  \operation x29, x30, [sp]
  \operation x19, x20, [sp, 16]
  \operation x21, x22, [sp, 32]
  \operation x23, x24, [sp, 48]
  \operation x25, x26, [sp, 64]
  \operation x27, x28, [sp, 80]
  \operation d8, d9, [sp, 96]
  \operation d10, d11, [sp, 112]
  \operation d12, d13, [sp, 128]
  \operation d14, d15, [sp, 144]
  .endm
  .pushsection .text
  .balign 4
  .globl switch_fiber
  .hidden switch_fiber
  .type switch_fiber, %function
switch_fiber:
  sub sp, sp, 160
  each_pair stp
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  each_pair ldp
  add sp, sp, 160
  ret
  .popsection
)");
#else
#error "Fibers are written for x86-64 and AArch64."
#endif

constexpr size_t stack_bytes = 1 << 20;  // CUDA gives a thread half as much
constexpr size_t guard_bytes = 1 << 20;
char* stacks[1024];

}  // namespace

Fiber new_fiber(unsigned stack, void (*body)()) {
  if (stacks[stack] == nullptr) {
    void* mapping = mmap(nullptr, guard_bytes + stack_bytes, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    char* bottom = static_cast<char*>(mapping) + guard_bytes;
    if (mprotect(bottom, stack_bytes, PROT_READ | PROT_WRITE) != 0) return nullptr;
    stacks[stack] = bottom;
  }
  // Tops at the same offset would all compete for one set of the processor's cache.
  char* top = stacks[stack] + stack_bytes - size_t{stack % 128} * 320;
  auto* frame = reinterpret_cast<void (**)()>(top) - frame_words;
  frame[return_word] = body;
  return reinterpret_cast<Fiber>(frame);
}

}  // namespace emulated_cuda
