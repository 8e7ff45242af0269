#include "support/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "support/error.h"
#include "support/text.h"

namespace veritune {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot(std::string_view verb, const fs::path& path, const std::string& why) {
  throw InputError("cannot {} {}: {}", verb, quote(path.string()), why);
}

/// The file that is to be replaced: renaming onto a link would replace the link instead.
fs::path destination_of(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) cannot("write", path, error.message());
  if (fs::exists(resolved, error) && !fs::is_regular_file(resolved, error)) {
    cannot("write", path, "it is not a regular file");
  }
  return resolved;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!descriptor_ || fstat(descriptor_.number(), &status) != 0) {
    cannot("read", path_, last_system_error());
  }
  if (!S_ISREG(status.st_mode)) cannot("read", path_, "it is not a regular file");
  size_ = status.st_size;
}

void InputFile::read(uint64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = pread(descriptor_.number(), destination.data(), destination.size(),
                                static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) cannot("read", path_, count == 0 ? "it is truncated" : last_system_error());
    offset += count;
    destination = destination.subspan(count);
  }
}

Pages read_file(const fs::path& path) {
  const InputFile file(path);
  Pages content(file.size());
  file.read(0, content.bytes());
  return content;
}

bool file_starts_with(const fs::path& path, std::string_view prefix) {
  const InputFile file(path);
  if (file.size() < prefix.size()) return false;
  std::string start(prefix.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return start == prefix;
}

bool write_all(int descriptor, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

void replace_file(const fs::path& path, std::span<const std::byte> content) {
  const fs::path destination = destination_of(path);
  const fs::path partial =
      destination.parent_path() / fmt::format(".veritune-{:08x}.partial", std::random_device()());
  const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) cannot("write", path, last_system_error());
  if (struct stat old{}; stat(destination.c_str(), &old) == 0) fchmod(file.number(), old.st_mode);
  if (!write_all(file.number(), content) || fsync(file.number()) != 0 ||
      rename(partial.c_str(), destination.c_str()) != 0) {
    const std::string why = last_system_error();
    unlink(partial.c_str());
    cannot("write", path, why);
  }
}

void require_replaceable(const fs::path& path) {
  if (access(destination_of(path).parent_path().c_str(), W_OK | X_OK) != 0) {
    cannot("write", path, last_system_error());
  }
}

void create_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw InputError("cannot create {}: {}", quote(path.string()), error.message());
}

std::string last_system_error() {
  return std::generic_category().message(errno);
}

}  // namespace veritune
