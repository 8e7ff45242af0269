#include "support/os/pages.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <cstdint>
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

OutOfMemory::OutOfMemory(size_t size) {
  fmt::format_to_n(message_.data(), message_.size() - 1, "out of memory: cannot allocate {} bytes",
                   size);
}

const char* message_of(const std::exception& error) {
  const bool is_plain = dynamic_cast<const std::bad_alloc*>(&error) != nullptr &&
                        dynamic_cast<const OutOfMemory*>(&error) == nullptr;
  return is_plain ? "out of memory" : error.what();
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void discard(std::span<std::byte> bytes) {
  const size_t skipped = padding(reinterpret_cast<uintptr_t>(bytes.data()), page_size());
  if (bytes.size() < skipped + page_size()) return;
  madvise(&bytes[skipped], (bytes.size() - skipped) / page_size() * page_size(), MADV_DONTNEED);
}

size_t Pages::rounded(size_t size) {
  return size + padding(size, alignment_for(size));
}

Pages::Pages(size_t size) {
  const size_t page = page_size();
  const size_t alignment = alignment_for(size);
  const size_t accessible = rounded(size);
  const size_t total = accessible + alignment + 2 * page;
  void* start = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw OutOfMemory(size);
  mapping_ = {static_cast<std::byte*>(start), total};
  usable_ =
      mapping_.subspan(page + padding(reinterpret_cast<uintptr_t>(start) + page, alignment), size);
  if (mprotect(data(), accessible, PROT_READ | PROT_WRITE) != 0) {
    munmap(start, total);
    throw OutOfMemory(size);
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
