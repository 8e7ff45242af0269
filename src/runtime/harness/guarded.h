#pragma once

#include <span>

#include "probe/compare.h"
#include "support/os/pages.h"

namespace veritune::harness {

/// Memory whose poisoned guard zones reach as far as the inaccessible pages on both sides.
class Guarded {
 public:
  static constexpr size_t zone = 4096;  ///< in bytes

  /// For `size` elements of `width` bytes, which the owner fills or poisons itself.
  Guarded(size_t size, size_t width, probe::Poison kind);
  Guarded(Guarded&&) = default;
  Guarded& operator=(Guarded&&) = default;
  ~Guarded();

  size_t width() const { return width_; }
  std::span<std::byte> inside() const { return bytes().subspan(zone, size_); }
  std::span<std::byte> bytes() const { return pages_.bytes(); }
  /// With a zone's width of the guards on each side.
  std::span<std::byte> with_zones() const { return bytes().first(size_ + 2 * zone); }

  bool is_untouched(std::span<const std::byte> part) const {
    return probe::is_untouched(part, width_, kind_);
  }
  bool guards_are_intact() const {
    return is_untouched(bytes().first(zone)) && is_untouched(bytes().subspan(zone + size_));
  }

 private:
  Pages pages_;
  size_t size_;
  size_t width_;
  probe::Poison kind_;
};

}  // namespace veritune::harness
