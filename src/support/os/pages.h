#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <span>

namespace veritune {

/// A failed allocation whose size is known.
class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(size_t size);
  const char* what() const noexcept override { return message_.data(); }

 private:
  std::array<char, 80> message_{};
};

/// What to tell the user, which for a plain std::bad_alloc is not its `what`.
const char* message_of(const std::exception& error);

/// Gives the system what the heap holds and no longer uses. A compile leaves much of that.
void trim_heap();

/// Gives the system the whole pages among these bytes, which then hold anything.
void discard(std::span<std::byte> bytes);

/// Zeroed, page-aligned memory between two inaccessible pages. Large blocks ask for huge pages,
/// which spare kernels most TLB misses and the cache conflicts of scattered physical pages.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t size);
  Pages(Pages&& other) noexcept { swap(other); }
  Pages& operator=(Pages&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Pages();

  /// The size that fills all of the accessible memory which `size` would get.
  static size_t rounded(size_t size);

  std::byte* data() const { return usable_.data(); }
  size_t size() const { return usable_.size(); }
  std::span<std::byte> bytes() const { return usable_; }

 private:
  void swap(Pages& other) noexcept;

  std::span<std::byte> mapping_;
  std::span<std::byte> usable_;
};

}  // namespace veritune
