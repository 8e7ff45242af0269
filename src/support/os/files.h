#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/os/pages.h"

namespace veritune {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// Tells one content of a file from another, without reading it.
struct FileVersion {
  std::filesystem::path path;  ///< absolute
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified = 0;  ///< in nanoseconds

  bool operator==(const FileVersion&) const = default;
};

/// Throws InputError unless its path still leads to this version.
void require_current(const FileVersion& version);

/// A regular file, open for reading. Failures are InputErrors that name it. Files are never mapped,
/// since a mapping follows what is written over its file, and faults once that is truncated.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_.number(); }
  uint64_t size() const { return version_.size; }
  const FileVersion& version() const { return version_; }

  /// Throws if the file has been written to since it was opened, so that pieces always fit.
  void read(uint64_t offset, std::span<std::byte> destination) const;
  /// The same test, after reading through the descriptor.
  void require_unchanged() const;
  /// Its first few kilobytes, which tell its kind.
  std::string head() const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  FileVersion version_;
};

Pages read_file(const InputFile& file);
Pages read_file(const std::filesystem::path& path);

bool file_starts_with(const std::filesystem::path& path, std::string_view prefix);

/// A file's content, which need not be joined to be written.
struct Pieces : std::vector<std::span<const std::byte>> {
  using vector::vector;
  // NOLINTNEXTLINE(google-explicit-constructor)
  Pieces(std::span<const std::byte> whole) : vector(1, whole) {}
};

/// False if the descriptor took less than all of it; `errno` then says why.
bool write_all(int descriptor, const Pieces& pieces);

/// Replaces the file atomically: a reader, or a crash, sees the old content or the new. A link is
/// followed. A path that the user has named takes `write_output` instead.
void replace_file(const std::filesystem::path& path, const Pieces& content);

/// With its parents, unless it exists.
void create_folder(const std::filesystem::path& path);
/// Throws now the error that `replace_file` would throw after long work.
void require_replaceable(const std::filesystem::path& path);

/// Absolute, and with no link in it, even one to a file that does not exist yet.
std::filesystem::path resolved(const std::filesystem::path& path, std::error_code& error);

/// What `errno` says.
std::string last_system_error();

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::span<const std::byte> as_bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace veritune
