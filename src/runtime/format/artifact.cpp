#include "runtime/format/artifact.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "runtime/format/derivation.h"
#include "runtime/format/migration.h"
#include "runtime/format/operands.h"
#include "support/arithmetic.h"
#include "support/hash.h"
#include "support/os/files.h"
#include "support/text.h"
#include "tensor/storage.h"

namespace veritune {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Header {
  std::array<char, Artifact::magic.size()> magic;
  uint64_t version;
  uint64_t checksum;  ///< of all that follows it, with `salt` mixed in
  int64_t metadata_size;
  int64_t weights_size;

  /// A damaged version must not pass for an older one, whose numbers mean something else.
  uint64_t salt() const { return version < 3 ? 0 : version; }
  int64_t weights_offset() const { return round_up(int64_t{sizeof(Header)} + metadata_size, 4096); }
  int64_t file_size() const { return weights_offset() + weights_size; }
};

constexpr size_t first_summed = offsetof(Header, metadata_size);

/// From the start of a file of that size.
Header read_header(std::string_view start, uint64_t size) {
  if (!start.starts_with(Artifact::magic)) throw InputError("it is not a Veritune artifact");
  Header header{};
  if (start.size() < sizeof header) throw InputError("it is truncated");
  std::memcpy(&header, start.data(), sizeof header);
  if (header.version < 1 || header.version > Artifact::format_version) {
    throw InputError("it has format version {}, and this release reads up to version {}",
                     header.version, Artifact::format_version);
  }
  // Neither size is negative or large enough to overflow.
  if (((header.metadata_size | header.weights_size) >> 48) != 0) throw InputError("it is damaged");
  if (header.version < 3) header.weights_size *= 4;
  if (static_cast<int64_t>(size) < header.file_size()) {
    throw InputError("it is truncated: {} of {} bytes", size, header.file_size());
  }
  if (static_cast<int64_t>(size) > header.file_size()) {
    throw InputError("it is damaged: {} bytes instead of {}", size, header.file_size());
  }
  if (header.metadata_size >= int64_t{FLATBUFFERS_MAX_BUFFER_SIZE}) {
    throw InputError("it is damaged: its metadata is over the limit of 2 GB");
  }
  return header;
}

/// `front` is all that comes before the weights.
Artifacts decode_file(const Header& header, std::span<const std::byte> front, const Block& block) {
  const std::array<std::span<const std::byte>, 3> pieces{
      front.subspan(first_summed), std::span(block.data.get(), block.size), {}};
  if (size_t next = 0;
      checksum([&] { return pieces.at(next++); }) != (header.checksum ^ header.salt())) {
    throw InputError("it is damaged: wrong checksum");
  }
  const auto first =
      format::decode<format::ModelT>(front.subspan(sizeof header, header.metadata_size));
  if (!first) throw InputError("its metadata is damaged");
  const Recycling recycling;
  const Blocks weights = with_derived(block, std::exchange(first->derivations, {}));
  std::vector models = std::exchange(first->others, {});
  models.insert(models.begin(), first);
  Artifacts artifacts;
  for (const auto& model : models) {
    if (header.version < 3) convert_to_bytes(*model);
    artifacts.push_back(std::make_shared<const Artifact>(std::move(*model), weights));
  }
  return artifacts;
}

Blocks::const_iterator block_at(const Blocks& blocks, int64_t offset) {
  const auto next = blocks.upper_bound(offset);
  const auto found = next == blocks.begin() ? blocks.end() : std::prev(next);
  if (found == blocks.end() || offset - found->first >= found->second.size) {
    throw InputError("the artifact reads beyond its weights");
  }
  return found;
}

/// Where each distinct block goes in a file. Those that it derives come after its end.
struct Layout {
  /// Mixing takes longer than reading, so it is worth it only for a file that is kept.
  explicit Layout(const Artifacts& artifacts, bool mixes = false) {
    for (const bool derives : {false, true}) {
      stored_size = size;
      for (const auto& artifact : artifacts) {
        for (const auto& [offset, block] : artifact->weights()) {
          const bool is_derived = block.derivation && (mixes || !block.derivation->mixing) &&
                                  pays_to_derive(*block.derivation) && has_room(*artifact, block);
          if (is_derived == derives) add(*artifact, block, is_derived);
        }
      }
    }
  }

  /// Whether the block is among the first few that are derived from its source.
  bool has_room(const Artifact& artifact, const Block& block) {
    const auto& [start, source] = *block_at(artifact.weights(), block.derivation->source);
    auto& siblings = derived_from[source.data.get() + block.derivation->source - start];
    if (siblings.size() < most_derivations_of_a_source) siblings.insert(block.data.get());
    return siblings.contains(block.data.get());
  }

  void add(const Artifact& artifact, const Block& block, bool is_derived) {
    if (!offsets.emplace(block.data.get(), size).second) return;
    if (is_derived) {
      const format::DerivationT& how = *block.derivation;
      derivations.push_back(std::make_shared<format::DerivationT>(how));
      derivations.back()->offset = size;
      derivations.back()->source = moved(artifact, how.source);
    } else {
      blocks[size] = block;
    }
    size += round_up(block.size, 64);
  }

  int64_t moved(const Artifact& artifact, int64_t offset) const {
    const auto& [start, block] = *block_at(artifact.weights(), offset);
    return offsets.at(block.data.get()) + offset - start;
  }

  format::ModelT relocated(const Artifact& artifact) const {
    format::ModelT model = artifact.model();
    for (auto& step : model.steps) {
      step = with_weights_moved(*step, [&](int64_t offset) { return moved(artifact, offset); });
    }
    return model;
  }

  std::map<const std::byte*, int64_t> offsets;
  std::map<const std::byte*, std::set<const std::byte*>> derived_from;
  Blocks blocks;
  std::vector<std::shared_ptr<format::DerivationT>> derivations;
  int64_t stored_size = 0;
  int64_t size = 0;
};

/// A file's bytes, which point into this and into the artifacts' weights.
struct Encoding {
  Encoding(const Artifacts& artifacts, bool mixes) {
    const Layout layout(artifacts, mixes);
    format::ModelT first = layout.relocated(*artifacts.at(0));
    for (size_t i = 1; i < artifacts.size(); ++i) {
      first.others.push_back(std::make_shared<format::ModelT>(layout.relocated(*artifacts[i])));
    }
    first.derivations = layout.derivations;
    metadata = format::encode(first);
    header = {
        {}, Artifact::format_version, 0, static_cast<int64_t>(metadata.size()), layout.stored_size};
    std::ranges::copy(Artifact::magic, header.magic.begin());
    const auto own = std::as_bytes(std::span(&header, 1));
    pieces = {own.first(first_summed), own.subspan(first_summed), format::bytes_of(metadata)};
    pad(header.weights_offset() - std::ssize(own) - header.metadata_size);
    for (const auto& [offset, block] : layout.blocks) {
      if (block.size > 0) pieces.emplace_back(block.data.get(), block.size);
      pad(round_up(block.size, 64) - block.size);
    }
    size_t next = 1;
    header.checksum = header.salt() ^ checksum([&] {
                        return next < pieces.size() ? pieces[next++] : Pieces::value_type();
                      });
  }

  void pad(int64_t count) {
    static constexpr std::array<std::byte, 4096> zeros{};
    if (count > 0) pieces.push_back(std::span(zeros).first(count));
  }

  Header header{};
  flatbuffers::DetachedBuffer metadata;
  Pieces pieces;
};

}  // namespace

const std::byte* Artifact::weights_at(int64_t offset) const {
  const auto& [start, block] = *block_at(weights_, offset);
  return block.data.get() + (offset - start);
}

int64_t weight_bytes(const Artifacts& artifacts) {
  return Layout(artifacts).size;
}

Pages encode_artifacts(const Artifacts& artifacts) {
  const Encoding encoding(artifacts, false);
  Pages file(encoding.header.file_size());
  std::byte* next = file.data();
  for (const auto piece : encoding.pieces) next = std::ranges::copy(piece, next).out;
  return file;
}

Artifacts decode_artifacts(Pages bytes) {
  const auto file = std::make_shared<const Pages>(std::move(bytes));
  const Header header = read_header(as_text(file->bytes()), file->size());
  const std::span<const std::byte> weights = file->bytes().subspan(header.weights_offset());
  return decode_file(header, file->bytes().first(header.weights_offset()),
                     {{file, weights.data()}, std::ssize(weights)});
}

Artifacts load_artifacts(const std::filesystem::path& path) {
  const InputFile file(path);
  try {
    const Header header = read_header(file.head(), file.size());
    // Apart, so that only the weights are kept.
    const Pages front(header.weights_offset());
    const auto weights = std::make_shared<const Pages>(file.size() - front.size());
    file.read(0, front.bytes());
    file.read(front.size(), weights->bytes());
    return decode_file(header, front.bytes(),
                       {{weights, weights->data()}, std::ssize(weights->bytes())});
  } catch (const InputError& error) {
    throw InputError("cannot load {}: {}", quote(path.string()), error.what());
  }
}

uint64_t format_version_of(const std::filesystem::path& path) {
  Header header{};
  InputFile(path).read(0, std::as_writable_bytes(std::span(&header, 1)));
  return header.version;
}

constexpr FileKind artifact_file{
    "a .vtm file", [](const InputFile& file) { return file.head().starts_with(Artifact::magic); }};

void save_artifacts(const std::filesystem::path& path, const Artifacts& artifacts) {
  write_output(path, artifact_file, Encoding(artifacts, true).pieces);
}

}  // namespace veritune
