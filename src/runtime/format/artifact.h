#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string_view>

#include "runtime/format/format.h"
#include "support/os/output_file.h"
#include "support/os/pages.h"

namespace veritune {

/// Weights that do not change, and that artifacts may share.
struct Block {
  std::shared_ptr<const std::byte> data;
  int64_t size = 0;
  /// If it can be made from other weights of its artifact, how.
  std::shared_ptr<const format::DerivationT> derivation = nullptr;
};

/// By their offsets in bytes, which are multiples of 64.
using Blocks = std::map<int64_t, Block>;

/// A model, compiled for one set of shapes. It holds native code, so it deserves the trust that a
/// shared library does: a file's checksum finds damage, not malice.
class Artifact {
 public:
  static constexpr std::string_view magic = "\x89VTM\r\n\x1a\n";
  static constexpr uint32_t format_version = 3;

  Artifact(format::ModelT model, Blocks weights)
      : model_(std::move(model)), weights_(std::move(weights)) {}

  const format::ModelT& model() const { return model_; }
  const Blocks& weights() const { return weights_; }
  const std::byte* weights_at(int64_t offset) const;

 private:
  format::ModelT model_;
  Blocks weights_;
};

/// The variants and parts of one model, of which a file holds at least one.
using Artifacts = std::vector<std::shared_ptr<const Artifact>>;

/// The bytes of a .vtm file. What the artifacts share, it holds once.
Pages encode_artifacts(const Artifacts& artifacts);

/// Throws InputError if the bytes are not a whole, undamaged file.
Artifacts decode_artifacts(Pages bytes);

/// They own their weights, whatever becomes of the file.
Artifacts load_artifacts(const std::filesystem::path& path);

extern const FileKind artifact_file;

/// As `write_output` does.
void save_artifacts(const std::filesystem::path& path, const Artifacts& artifacts);

/// Of a file that loads.
uint64_t format_version_of(const std::filesystem::path& path);

int64_t weight_bytes(const Artifacts& artifacts);

}  // namespace veritune
