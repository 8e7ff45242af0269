#include "runtime/cpu/workspace.h"

#include <memory>

#include "support/os/this_process.h"
#include "target/machine.h"

namespace veritune {
namespace {

void grow(Pages& pages, size_t size) {
  if (pages.size() < size) pages = Pages(size);
}

}  // namespace

Workspace::Workspace(int threads) : threads_(resolve_threads(threads)) {
  fork_count();  // counts from now on
}

Workspace::~Workspace() {
  const Workers* own = workers_;
  if (own != nullptr && own->forks == fork_count()) delete own;
}

ThreadPool& Workspace::pool() {
  Workers* current = workers_;
  if (current != nullptr && current->forks == fork_count()) return current->pool;
  auto fresh = std::make_unique<Workers>(threads_);
  return (workers_.compare_exchange_strong(current, fresh.get()) ? fresh.release() : current)->pool;
}

ObjectPool<Workspace::Memory>::Lease Workspace::memory(int64_t arena_size, int64_t scratch_size) {
  ObjectPool<Memory>::Lease memory = memories_.take([] { return std::make_unique<Memory>(); });
  grow(memory->arena, arena_size);
  memory->scratch_pages.resize(threads_);
  memory->scratch.clear();
  for (Pages& pages : memory->scratch_pages) {
    grow(pages, scratch_size);
    memory->scratch.push_back(pages.data());
  }
  return memory;
}

}  // namespace veritune
