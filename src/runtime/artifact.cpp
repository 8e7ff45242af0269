#include "runtime/artifact.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "support/arithmetic.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"

namespace veritune {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Header {
  std::array<char, Artifact::magic.size()> magic;
  uint64_t version;
  uint64_t checksum;  ///< of all that follows it
  int64_t metadata_size;
  int64_t weight_count;

  int64_t weights_offset() const { return round_up(int64_t{sizeof(Header)} + metadata_size, 4096); }
  int64_t file_size() const { return weights_offset() + weight_count * int64_t{sizeof(float)}; }
};

uint64_t checksum_of(const Pages& file) {
  return checksum(file.bytes().subspan(offsetof(Header, metadata_size)));
}

std::span<float> weights_in(const Pages& file, const Header& header) {
  return {reinterpret_cast<float*>(file.data() + header.weights_offset()),
          static_cast<size_t>(header.weight_count)};
}

Header read_header(const Pages& file) {
  if (!as_text(file.bytes()).starts_with(Artifact::magic)) {
    throw InputError("it is not a Veritune artifact");
  }
  Header header{};
  if (file.size() < sizeof header) throw InputError("it is truncated");
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version != Artifact::format_version) {
    throw InputError("it has format version {}, and this release reads version {}", header.version,
                     Artifact::format_version);
  }
  // Neither size is negative or large enough to overflow.
  if (((header.metadata_size | header.weight_count) >> 48) != 0) throw InputError("it is damaged");
  if (static_cast<int64_t>(file.size()) < header.file_size()) {
    throw InputError("it is truncated: {} of {} bytes", file.size(), header.file_size());
  }
  if (checksum_of(file) != header.checksum) throw InputError("it is damaged: wrong checksum");
  return header;
}

}  // namespace

bool format::uses_processor(const ModelT& model) {
  return std::ranges::any_of(model.kernels,
                             [](const auto& kernel) { return !is_offloaded(*kernel->code); });
}

Signature format::to_signature(const std::vector<std::shared_ptr<PortT>>& ports) {
  Signature signature;
  for (const std::shared_ptr<PortT>& port : ports) {
    const std::optional<DType> dtype = dtype_named(port->dtype);
    if (!dtype) {
      throw InputError("{} has the unknown dtype {}", quote(port->name), quote(port->dtype));
    }
    signature.push_back({port->name, {*dtype, port->shape}});
  }
  return signature;
}

Artifact::Artifact(const format::ModelT& model, int64_t weight_count,
                   const std::function<void(std::span<float>)>& write_weights) {
  const flatbuffers::DetachedBuffer metadata = format::encode(model);
  Header header{{}, format_version, 0, static_cast<int64_t>(metadata.size()), weight_count};
  std::ranges::copy(magic, header.magic.begin());
  bytes_ = Pages(header.file_size());
  std::memcpy(bytes_.data(), &header, sizeof header);
  std::memcpy(bytes_.data() + sizeof header, metadata.data(), metadata.size());
  weights_ = weights_in(bytes_, header);
  write_weights(weights_);
  header.checksum = checksum_of(bytes_);
  std::memcpy(bytes_.data(), &header, sizeof header);
  model_ = std::make_shared<format::ModelT>(model);
}

Artifact::Artifact(Pages bytes) : bytes_(std::move(bytes)) {
  const Header header = read_header(bytes_);
  model_ =
      format::decode<format::ModelT>(bytes_.bytes().subspan(sizeof header, header.metadata_size));
  if (!model_) throw InputError("its metadata is damaged");
  weights_ = weights_in(bytes_, header);
}

std::shared_ptr<const Artifact> Artifact::load(const std::filesystem::path& path) {
  Pages bytes = read_file(path);
  try {
    return std::make_shared<const Artifact>(std::move(bytes));
  } catch (const InputError& error) {
    throw InputError("cannot load {}: {}", quote(path.string()), error.what());
  }
}

void Artifact::save(const std::filesystem::path& path) const {
  replace_file(path, bytes());
}

}  // namespace veritune
