#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "runtime/format.h"
#include "support/pages.h"

namespace veritune {

/// A compiled model, as the bytes of its .vtm file. It holds native code, so it deserves the trust
/// that a shared library does: its checksum finds damage, not malice.
class Artifact {
 public:
  static constexpr std::string_view magic = "\x89VTM\r\n\x1a\n";
  static constexpr uint32_t format_version = 1;

  /// `write_weights` fills the weights in place.
  Artifact(const format::ModelT& model, int64_t weight_count,
           const std::function<void(std::span<float>)>& write_weights);

  /// Throws InputError if the bytes are not a whole, undamaged artifact.
  explicit Artifact(Pages bytes);

  static std::shared_ptr<const Artifact> load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;

  const format::ModelT& model() const { return *model_; }
  std::span<float> weights() const { return weights_; }
  std::span<const std::byte> bytes() const { return bytes_.bytes(); }

 private:
  Pages bytes_;
  std::shared_ptr<const format::ModelT> model_;
  std::span<float> weights_;
};

}  // namespace veritune
