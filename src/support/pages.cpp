#include "support/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <new>
#include <utility>

namespace veritune {
namespace {

constexpr size_t huge_page = size_t{2} << 20;

size_t padding(size_t value, size_t multiple) {
  return (multiple - value % multiple) % multiple;
}

size_t page_size() {
  return sysconf(_SC_PAGESIZE);
}

size_t alignment_for(size_t size) {
  return size > huge_page / 4 ? huge_page : page_size();
}

}  // namespace

size_t Pages::rounded(size_t size) {
  return size + padding(size, alignment_for(size));
}

Pages::Pages(size_t size) {
  const size_t page = page_size();
  const size_t alignment = alignment_for(size);
  const size_t accessible = rounded(size);
  const size_t total = accessible + alignment + 2 * page;
  void* start = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {static_cast<std::byte*>(start), total};
  usable_ =
      mapping_.subspan(page + padding(reinterpret_cast<uintptr_t>(start) + page, alignment), size);
  if (mprotect(data(), accessible, PROT_READ | PROT_WRITE) != 0) {
    munmap(start, total);
    throw std::bad_alloc();
  }
#ifdef MADV_HUGEPAGE
  if (alignment == huge_page) madvise(data(), accessible, MADV_HUGEPAGE);
#endif
}

Pages::~Pages() {
  if (!mapping_.empty()) munmap(mapping_.data(), mapping_.size());
}

void Pages::swap(Pages& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(usable_, other.usable_);
}

}  // namespace veritune
