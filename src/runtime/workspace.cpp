#include "runtime/workspace.h"

#include <memory>

#include "support/machine.h"
#include "support/this_process.h"

namespace veritune {
namespace {

void grow(Pages& pages, int64_t words) {
  const auto size = static_cast<size_t>(words) * 4;
  if (pages.size() < size) pages = Pages(size);
}

}  // namespace

Workspace::State::State(int threads)
    : pool(threads), forks(fork_count()), scratch_pages(threads), scratch(threads) {}

void Workspace::State::reserve(int64_t arena_words, int64_t scratch_words) {
  grow(arena, arena_words);
  for (size_t thread = 0; thread < scratch.size(); ++thread) {
    grow(scratch_pages[thread], scratch_words);
    scratch[thread] = scratch_pages[thread].data();
  }
}

Workspace::Workspace(int threads) : threads_(resolve_threads(threads)) {
  fork_count();  // counts from now on
}

Workspace::~Workspace() {
  const State* own = state_;
  if (own != nullptr && own->forks == fork_count()) delete own;
}

Workspace::State& Workspace::state() {
  State* current = state_;
  if (current != nullptr && current->forks == fork_count()) return *current;
  auto fresh = std::make_unique<State>(threads_);
  return state_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

}  // namespace veritune
