#include "support/hash.h"

#define XXH_INLINE_ALL
#include <fmt/core.h>
#include <xxhash.h>

#include <array>
#include <cstring>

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

std::string sealed(std::span<const std::byte> content) {
  const uint64_t sum = checksum(content);
  return std::string(reinterpret_cast<const char*>(&sum), sizeof sum)
      .append(reinterpret_cast<const char*>(content.data()), content.size());
}

std::optional<std::span<const std::byte>> unsealed(std::span<const std::byte> file) {
  uint64_t sum = 0;
  if (file.size() < sizeof sum) return std::nullopt;
  std::memcpy(&sum, file.data(), sizeof sum);
  const std::span<const std::byte> content = file.subspan(sizeof sum);
  return checksum(content) == sum ? std::optional(content) : std::nullopt;
}

}  // namespace veritune
