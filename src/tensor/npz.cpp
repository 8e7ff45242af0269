#include "tensor/npz.h"

#include <zip.h>

#include <array>
#include <list>
#include <memory>

#include "support/files.h"
#include "support/text.h"
#include "tensor/npy.h"

namespace veritune {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
constexpr std::string_view suffix = ".npy";

/// An archive in memory. It shares `source` with the caller.
Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());
  return archive;
}

/// Reads to the end, which is where libzip verifies the checksum.
template <class Read>
std::string read_whole(Read read) {
  std::string content;
  std::array<char, 1 << 16> chunk{};
  while (const zip_int64_t count = read(chunk.data(), chunk.size())) {
    if (count < 0) throw InputError("it is damaged");
    content.append(chunk.data(), count);
  }
  return content;
}

Tensor read_member(zip_t* archive, zip_int64_t index) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen_index(archive, index, 0), zip_fclose);
  if (!member) throw InputError("{}", zip_strerror(archive));
  return decode_npy(
      read_whole([&](char* chunk, size_t size) { return zip_fread(member.get(), chunk, size); }));
}

}  // namespace

NamedTensors read_npz(const std::filesystem::path& path) {
  const Pages content = read_file(path);
  const Source source(zip_source_buffer_create(content.data(), content.size(), 0, nullptr),
                      zip_source_free);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  if (!archive || content.size() == 0) {
    throw InputError("{} is not an .npz archive, or is truncated; numpy.savez writes one",
                     quote(path.string()));
  }
  NamedTensors tensors;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* stored_name = zip_get_name(archive.get(), index, 0);
    std::string name = stored_name != nullptr ? stored_name : "";
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
    try {
      if (!tensors.emplace(name, read_member(archive.get(), index)).second) {
        throw InputError("the name is used twice");
      }
    } catch (const InputError& error) {
      throw InputError("cannot read {} in {}: {}", quote(name), quote(path.string()), error.what());
    }
  }
  return tensors;
}

void write_npz(const std::filesystem::path& path, const NamedTensors& tensors) {
  const Source source(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Archive archive = open_archive(source, ZIP_TRUNCATE);
  ensure(archive != nullptr, "an archive opens in memory");
  const auto require = [&](bool succeeded) {
    if (!succeeded) {
      throw InputError("cannot write {}: {}", quote(path.string()), zip_strerror(archive.get()));
    }
  };
  std::list<std::string> members;  // libzip reads them when the archive closes
  for (const auto& [name, tensor] : tensors) {
    const std::string& member = members.emplace_back(encode_npy(tensor));
    zip_source_t* data = zip_source_buffer(archive.get(), member.data(), member.size(), 0);
    const zip_int64_t index =
        zip_file_add(archive.get(), (name + std::string(suffix)).c_str(), data, ZIP_FL_ENC_GUESS);
    if (index < 0) zip_source_free(data);
    require(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // closing has freed it

  zip_source_open(source.get());
  const std::string content = read_whole(
      [&](char* chunk, size_t size) { return zip_source_read(source.get(), chunk, size); });
  replace_file(path, as_bytes(content));
}

}  // namespace veritune
