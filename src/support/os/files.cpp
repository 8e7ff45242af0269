#include "support/os/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <tuple>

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
  fs::path destination = resolved(path, error);
  if (error) cannot("write", path, error.message());
  if (fs::exists(destination, error) && !fs::is_regular_file(destination, error)) {
    cannot("write", path, "it is not a regular file");
  }
  return destination;
}

/// Not by the time of the last change of status, which a harmless rename or link moves too.
FileVersion version_of(fs::path path, const struct stat& status) {
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  const uint64_t nanoseconds = static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
  return {std::move(path), status.st_ino, static_cast<uint64_t>(status.st_size),
          static_cast<int64_t>(nanoseconds)};
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void require_current(const FileVersion& version) {
  struct stat status{};
  if (stat(version.path.c_str(), &status) != 0 || version_of(version.path, status) != version) {
    throw InputError("{} changed while it was in use", quote(version.path.string()));
  }
}

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!descriptor_ || fstat(descriptor_.number(), &status) != 0) {
    cannot("read", path_, last_system_error());
  }
  if (!S_ISREG(status.st_mode)) cannot("read", path_, "it is not a regular file");
  std::error_code ignored;
  version_ = version_of(fs::absolute(path_, ignored), status);
}

void InputFile::read(uint64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count = pread(descriptor_.number(), destination.data(), destination.size(),
                                static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count == 0) require_unchanged();
    if (count <= 0) cannot("read", path_, count == 0 ? "it is truncated" : last_system_error());
    offset += count;
    destination = destination.subspan(count);
  }
  require_unchanged();
}

void InputFile::require_unchanged() const {
  struct stat status{};
  if (fstat(descriptor_.number(), &status) != 0) cannot("read", path_, last_system_error());
  if (version_of(version_.path, status) != version_) {
    cannot("read", path_, "it changed while it was being read");
  }
}

std::string InputFile::head() const {
  std::string start(std::min<uint64_t>(size(), 4096), '\0');
  read(0, std::as_writable_bytes(std::span(start)));
  return start;
}

Pages read_file(const InputFile& file) {
  Pages content(file.size());
  file.read(0, content.bytes());
  return content;
}

Pages read_file(const fs::path& path) {
  return read_file(InputFile(path));
}

bool file_starts_with(const fs::path& path, std::string_view prefix) {
  return InputFile(path).head().starts_with(prefix);
}

bool write_all(int descriptor, const Pieces& pieces) {
  for (std::span<const std::byte> bytes : pieces) {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return false;
      bytes = bytes.subspan(count);
    }
  }
  return true;
}

void replace_file(const fs::path& path, const Pieces& content) {
  const fs::path destination = destination_of(path);
  const fs::path partial =
      destination.parent_path() / fmt::format(".veritune-{:08x}.partial", std::random_device()());
  const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) cannot("write", path, last_system_error());
  if (struct stat old{}; stat(destination.c_str(), &old) == 0) {
    // Apart, since anyone may choose among their groups, and only root may give a file away.
    std::ignore = fchown(file.number(), static_cast<uid_t>(-1), old.st_gid);
    std::ignore = fchown(file.number(), old.st_uid, static_cast<gid_t>(-1));
    fchmod(file.number(), old.st_mode);
  }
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

fs::path resolved(const fs::path& path, std::error_code& error) {
  constexpr int most_links = 40;
  fs::path target = fs::absolute(path, error);
  std::error_code missing;
  for (int links = 0; !error && links < most_links && fs::is_symlink(target, missing); ++links) {
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  return error ? target : fs::weakly_canonical(target, error);
}

std::string last_system_error() {
  return std::generic_category().message(errno);
}

}  // namespace veritune
