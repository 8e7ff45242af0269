#include "tensor/io/npz.h"

#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

#include <list>
#include <memory>

#include "support/os/files.h"
#include "support/text.h"
#include "tensor/io/npy.h"

namespace veritune {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
constexpr std::string_view suffix = ".npy";
constexpr std::string_view member_signature = "PK\3\4";
constexpr std::string_view end_signature = "PK\5\6";
constexpr size_t end_record_size = 22;
/// The most that deflate can achieve. Only other methods or overlapping members claim more.
constexpr uint64_t max_expansion = 1032;

/// An archive in memory. It shares `source` with the caller.
Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

Archive open_archive(const InputFile& file) {
  const int copy = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
  Archive archive(zip_fdopen(copy, 0, nullptr), zip_discard);
  if (!archive) close(copy);  // otherwise libzip has
  return archive;
}

bool holds_only_arrays(const InputFile& file) {
  const Archive archive = open_archive(file);
  if (!archive || !is_npz(file.head())) return false;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* name = zip_get_name(archive.get(), index, 0);
    if (name == nullptr || !std::string_view(name).ends_with(suffix)) return false;
  }
  return true;
}

Tensor read_member(zip_t* archive, const zip_stat_t& entry) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!member) throw InputError("{}", zip_strerror(archive));
  Tensor tensor = decode_npy(entry.size, [&](std::span<std::byte> rest) {
    while (!rest.empty()) {
      const zip_int64_t count = zip_fread(member.get(), rest.data(), rest.size());
      if (count <= 0) throw InputError("it is damaged");
      rest = rest.subspan(count);
    }
  });
  // libzip verifies the checksum when it meets the end.
  if (char extra = 0; zip_fread(member.get(), &extra, 1) != 0) throw InputError("it is damaged");
  return tensor;
}

NamedTensors read_members(const Archive& archive, std::string_view head, uint64_t size) {
  if (!archive || !is_npz(head)) {
    throw InputError("it is not an .npz archive, or is truncated; numpy.savez writes one");
  }
  NamedTensors tensors;
  uint64_t allowance = size * max_expansion;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t entry{};
    if (zip_stat_index(archive.get(), index, 0, &entry) != 0) throw InputError("it is damaged");
    if (entry.size > allowance) {
      throw InputError("it claims to unpack to over {} times its size", max_expansion);
    }
    allowance -= entry.size;
    std::string name = entry.name;
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
    try {
      if (!tensors.emplace(name, read_member(archive.get(), entry)).second) {
        throw InputError("the name is used twice");
      }
    } catch (const InputError& error) {
      throw InputError("array {}: {}", quote(name), error.what());
    }
  }
  return tensors;
}

std::string content_of(const Source& source) {
  zip_stat_t whole{};
  ensure(zip_source_stat(source.get(), &whole) == 0 && zip_source_open(source.get()) == 0,
         "an archive in memory can be read");
  std::string content(whole.size, '\0');
  ensure(zip_source_read(source.get(), content.data(), content.size()) == std::ssize(content),
         "an archive in memory is whole");
  return content;
}

}  // namespace

constexpr FileKind npz_file{"an .npz file", holds_only_arrays};

bool is_npz(std::string_view content) {
  return content.starts_with(member_signature) || content.starts_with(end_signature);
}

NamedTensors decode_npz(std::string_view content) {
  const Source source(zip_source_buffer_create(content.data(), content.size(), 0, nullptr),
                      zip_source_free);
  return read_members(open_archive(source, ZIP_RDONLY), content, content.size());
}

NamedTensors read_npz(const InputFile& file) {
  try {
    NamedTensors tensors = read_members(open_archive(file), file.head(), file.size());
    file.require_unchanged();
    return tensors;
  } catch (const InputError&) {
    file.require_unchanged();  // that would be the cause
    throw;
  }
}

std::string encode_npz(const NamedTensors& tensors) {
  // libzip writes nothing at all for an archive without members.
  if (tensors.empty()) {
    return std::string(end_signature).append(end_record_size - end_signature.size(), '\0');
  }
  const Source source(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Archive archive = open_archive(source, ZIP_TRUNCATE);
  ensure(archive != nullptr, "an archive opens in memory");
  const auto require = [&](bool succeeded) {
    if (!succeeded) {
      throw InputError("cannot make an .npz archive: {}", zip_strerror(archive.get()));
    }
  };
  std::list<std::string> members;  // libzip reads them when the archive closes
  for (const auto& [name, tensor] : tensors) {
    if (name.find('\0') != std::string::npos || name.size() + suffix.size() > UINT16_MAX) {
      throw InputError("an .npz archive cannot hold the name {}", quote(name));
    }
    const std::string& member = members.emplace_back(encode_npy(tensor));
    zip_source_t* data = zip_source_buffer(archive.get(), member.data(), member.size(), 0);
    const zip_int64_t index =
        zip_file_add(archive.get(), (name + std::string(suffix)).c_str(), data, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(data);
    require(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // closing has freed it
  return content_of(source);
}

void write_npz(const std::filesystem::path& path, const NamedTensors& tensors) {
  write_output(path, npz_file, as_bytes(encode_npz(tensors)));
}

}  // namespace veritune
