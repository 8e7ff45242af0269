#include "support/cancellation.h"

#include <utility>

namespace veritune {
namespace {

thread_local CancellationScope::Flags current_flags;

}  // namespace

CancellationScope::CancellationScope(const std::atomic<bool>* flag) : outer_(current_flags) {
  current_flags = {flag, outer_.innermost != nullptr ? &outer_ : nullptr};
}

CancellationScope::CancellationScope(const Flags& flags)
    : outer_(std::exchange(current_flags, flags)) {}

CancellationScope::~CancellationScope() {
  current_flags = outer_;
}

CancellationScope::Flags CancellationScope::current() {
  return current_flags;
}

void stop_if_cancelled() {
  if (current_flags.is_any_set()) throw Cancelled();
}

}  // namespace veritune
