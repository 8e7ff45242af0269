#include "support/os/fork_lock.h"

#include <pthread.h>

#include <new>
#include <shared_mutex>

namespace veritune {
namespace {

thread_local bool holds_fork_lock = false;

std::shared_mutex& fork_mutex() {
  static std::shared_mutex mutex;
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { mutex.lock(); }, [] { mutex.unlock(); }, [] { new (&mutex) std::shared_mutex; });
  return mutex;
}

void hold_fork_lock(bool is_held) {
  if (is_held == holds_fork_lock) return;
  is_held ? fork_mutex().lock_shared() : fork_mutex().unlock_shared();
  holds_fork_lock = is_held;
}

}  // namespace

ForkLockScope::ForkLockScope(bool is_held)
    : OnExit([was_held = holds_fork_lock] { hold_fork_lock(was_held); }) {
  hold_fork_lock(is_held);
}

}  // namespace veritune
