// Switches between stacks. The C library's ways either make a system call each time, or upset the
// sanitizers and fortified builds that watch them.
#pragma once

namespace emulated_cuda {

/// A suspended fiber is the top of its stack, where its registers lie.
using Fiber = void*;

/// Replaces whatever ran on the stack with this number, which is below 1024. `body` must not
/// return. Null if there is no memory for the stack.
Fiber new_fiber(unsigned stack, void (*body)());

extern "C" [[gnu::visibility("hidden")]] void switch_fiber(Fiber* suspended, Fiber resumed);

}  // namespace emulated_cuda
