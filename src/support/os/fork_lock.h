// LLVM, SQLite, the dynamic loader and a session take locks that the child of a fork would find
// held for ever.
#pragma once

#include "support/on_exit.h"

namespace veritune {

/// While it lives, a fork on another thread waits, or if `is_held` is false, need not wait for this
/// one. The innermost of a thread's scopes decides.
struct ForkLockScope : OnExit {
  explicit ForkLockScope(bool is_held);
};

}  // namespace veritune
