#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace veritune {

/// Detects damage. It is no defence against someone who forges data.
uint64_t checksum(std::span<const std::byte> bytes);

/// The same, of bytes that come in pieces. An empty piece is the last.
uint64_t checksum(const std::function<std::span<const std::byte>()>& next_piece);

/// A 128-bit name for a sequence of pieces, stable across machines and releases.
class Digest {
 public:
  Digest& add(std::span<const std::byte> piece);
  Digest& add(std::string_view piece) { return add(std::as_bytes(std::span(piece))); }
  Digest& add(int64_t piece) { return add(std::to_string(piece)); }

  std::string hex() const;

 private:
  uint64_t low_ = 0;
  uint64_t high_ = 0;
};

/// The content behind its checksum, for a file that may be found damaged later.
std::string sealed(std::span<const std::byte> content);
/// Nothing if it is damaged.
std::optional<std::span<const std::byte>> unsealed(std::span<const std::byte> file);

}  // namespace veritune
