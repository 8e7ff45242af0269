#pragma once

#include <cstddef>
#include <span>

namespace veritune {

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
