// LLVM, SQLite, the dynamic loader and a session take locks that the child of a fork would find
// held for ever.
#pragma once

namespace veritune {

/// While it lives, a fork on another thread waits, or if `is_held` is false, need not wait for this
/// one. The innermost of a thread's scopes decides.
class ForkLockScope {
 public:
  explicit ForkLockScope(bool is_held);
  ForkLockScope(const ForkLockScope&) = delete;
  ForkLockScope& operator=(const ForkLockScope&) = delete;
  ~ForkLockScope();

 private:
  bool was_held_;
};

}  // namespace veritune
