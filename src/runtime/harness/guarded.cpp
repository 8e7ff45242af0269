#include "runtime/harness/guarded.h"

#include "support/buffer_cache.h"

namespace veritune::harness {
namespace {

constexpr size_t most_spare_bytes = size_t{64} << 20;
constexpr size_t least_spare_size = size_t{128} << 10;

/// A program may load artifacts, and so test them, on several threads at once.
BufferCache<Pages>& spare_pages() {
  thread_local BufferCache<Pages> spare;
  return spare;
}

Pages any_pages(size_t size) {
  std::optional<Pages> used = spare_pages().take(size);
  return used ? std::move(*used) : Pages(size);
}

}  // namespace

Guarded::Guarded(size_t size, size_t width, probe::Poison kind)
    : pages_(any_pages(Pages::rounded(size * width + 2 * zone))),
      size_(size * width),
      width_(width),
      kind_(kind) {
  probe::poison(bytes().first(zone), width, kind);
  probe::poison(bytes().subspan(zone + size_), width, kind);
}

Guarded::~Guarded() {
  const size_t size = pages_.size();
  if (size < least_spare_size) return;
  spare_pages().put(size, std::move(pages_));
  spare_pages().keep_at_most(most_spare_bytes);
}

}  // namespace veritune::harness
