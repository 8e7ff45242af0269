#pragma once

#include <atomic>

#include "support/files.h"

namespace veritune {

/// A file's bytes in memory, which processes share, and which take room only once they are read.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  /// Of the bytes from `offset` on, which it does not make resident. The first call decides what
  /// `require_unchanged` expects.
  uint64_t seal(uint64_t offset);

  /// A mapping follows what is written over its file, though not a file that replaces it. Throws
  /// InputError if the sealed bytes have changed.
  void require_unchanged() const;

 private:
  /// When the file last changed. Unlike the time of modification, no copy can carry that over.
  int64_t stamp() const;
  uint64_t current_checksum() const;

  InputFile file_;
  std::span<const std::byte> bytes_;
  uint64_t sealed_from_ = 0;
  uint64_t checksum_ = 0;
  mutable std::atomic<int64_t> stamp_ = 0;
};

}  // namespace veritune
