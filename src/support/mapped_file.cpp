#include "support/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <vector>

#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace veritune {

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

uint64_t MappedFile::stamp() const {
  struct stat status{};
  fstat(file_.descriptor(), &status);
  const std::array<int64_t, 3> facts{status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  return checksum(std::as_bytes(std::span(facts)));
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
  const uint64_t now = stamp();
  if (now == stamp_) return;
  if (current_checksum() != checksum_) {
    throw InputError("{} was overwritten while it was in use; load it again",
                     quote(file_.path().string()));
  }
  stamp_ = now;
}

}  // namespace veritune
