#include "support/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <ctime>
#include <vector>

#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace veritune {
namespace {

constexpr int64_t nanoseconds = 1'000'000'000;

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : file_(path) {
  if (file_.size() == 0) return;
  void* start = mmap(nullptr, file_.size(), PROT_READ, MAP_PRIVATE, file_.descriptor(), 0);
  if (start == MAP_FAILED) {
    throw InputError("cannot map {}: {}", quote(path.string()), last_system_error());
  }
  bytes_ = {static_cast<const std::byte*>(start), file_.size()};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

int64_t MappedFile::stamp() const {
  struct stat status{};
  if (fstat(file_.descriptor(), &status) != 0) {
    throw InputError("cannot read {}: {}", quote(file_.path().string()), last_system_error());
  }
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return changed.tv_sec * nanoseconds + changed.tv_nsec;
}

uint64_t MappedFile::current_checksum() const {
  std::vector<std::byte> buffer(size_t{256} << 10);
  uint64_t done = sealed_from_;
  return checksum([&] {
    const std::span piece(buffer.data(), std::min<size_t>(buffer.size(), file_.size() - done));
    file_.read(std::exchange(done, done + piece.size()), piece);
    return piece;
  });
}

uint64_t MappedFile::seal(uint64_t offset) {
  sealed_from_ = offset;
  stamp_ = stamp();
  return checksum_ = current_checksum();
}

void MappedFile::require_unchanged() const {
  const int64_t now = stamp();
  if (now == stamp_) return;
  if (current_checksum() != checksum_) {
    throw InputError("{} was overwritten while it was in use; load it again",
                     quote(file_.path().string()));
  }
  // A write sets the time first, and may not have ended yet.
  if (std::abs(std::time(nullptr) - now / nanoseconds) > 2) stamp_ = now;
}

}  // namespace veritune
