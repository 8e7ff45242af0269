#include "support/hash.h"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

#include <array>

namespace veritune {

uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

uint64_t checksum(const std::function<std::span<const std::byte>()>& next_piece) {
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  for (auto piece = next_piece(); !piece.empty(); piece = next_piece()) {
    XXH3_64bits_update(&state, piece.data(), piece.size());
  }
  return XXH3_64bits_digest(&state);
}

Digest& Digest::add(std::span<const std::byte> piece) {
  const XXH128_hash_t own = XXH3_128bits(piece.data(), piece.size());
  const std::array<uint64_t, 4> chain{low_, high_, own.low64, own.high64};
  const XXH128_hash_t next = XXH3_128bits(chain.data(), sizeof chain);
  low_ = next.low64;
  high_ = next.high64;
  return *this;
}

std::string Digest::hex() const {
  return fmt::format("{:016x}{:016x}", high_, low_);
}

}  // namespace veritune
