#pragma once

#include <span>

#include "probe/compare.h"
#include "support/pages.h"

namespace veritune::agent {

/// Poisoned memory whose guard zones reach as far as the inaccessible pages on both sides.
class Guarded {
 public:
  static constexpr size_t zone = 1024;

  Guarded(size_t size, probe::Poison kind)
      : pages_(Pages::rounded((size + 2 * zone) * sizeof(float))), size_(size), kind_(kind) {
    probe::poison(all(), kind);
  }

  std::span<float> inside() const { return all().subspan(zone, size_); }
  std::span<const std::byte> bytes() const { return pages_.bytes(); }
  /// With a zone's width of the guards on each side.
  std::span<float> with_zones() const { return all().first(size_ + 2 * zone); }

  bool guards_are_intact() const {
    return probe::is_untouched(all().first(zone), kind_) &&
           probe::is_untouched(all().subspan(zone + size_), kind_);
  }

 private:
  std::span<float> all() const {
    return {reinterpret_cast<float*>(pages_.data()), pages_.size() / sizeof(float)};
  }

  Pages pages_;
  size_t size_;
  probe::Poison kind_;
};

}  // namespace veritune::agent
