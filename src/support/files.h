#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "support/pages.h"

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

/// A regular file, open for reading. Failures are InputErrors that name it.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_.number(); }
  uint64_t size() const { return size_; }
  void read(uint64_t offset, std::span<std::byte> destination) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  uint64_t size_ = 0;
};

Pages read_file(const std::filesystem::path& path);

bool file_starts_with(const std::filesystem::path& path, std::string_view prefix);

/// False if the descriptor took less than all of it; `errno` then says why.
bool write_all(int descriptor, std::span<const std::byte> bytes);

/// Replaces the file atomically: a reader, or a crash, sees the old content or the new.
void replace_file(const std::filesystem::path& path, std::span<const std::byte> content);

/// With its parents, unless it exists.
void create_folder(const std::filesystem::path& path);
/// Throws now the error that `replace_file` would throw after long work.
void require_replaceable(const std::filesystem::path& path);

/// What `errno` says.
std::string last_system_error();

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::span<const std::byte> as_bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace veritune
