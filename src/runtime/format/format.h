// Helpers for the FlatBuffers object types, whose names end in T.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "artifact_generated.h"
#include "probe/data.h"
#include "support/error.h"
#include "target/accelerator.h"
#include "target/platform.h"
#include "tensor/signature.h"

namespace veritune::format {

/// A table of plain fields, from those fields in order.
template <class Object, class... Fields>
std::shared_ptr<Object> make(Fields&&... fields) {
  return std::make_shared<Object>(Object{{}, std::forward<Fields>(fields)...});
}

/// FlatBuffers itself only asserts its limit.
class BoundedAllocator : public flatbuffers::DefaultAllocator {
 public:
  uint8_t* allocate(size_t size) override {
    if (size >= FLATBUFFERS_MAX_BUFFER_SIZE) {
      throw UnsupportedError(
          "a kernel's results on all its probes, or the model's inputs or outputs, are too large "
          "to check: a message holds about 1.4 GB");
    }
    return DefaultAllocator::allocate(size);
  }
};

inline flatbuffers::FlatBufferBuilder new_builder(size_t expected_size = 1024) {
  static BoundedAllocator allocator;
  return flatbuffers::FlatBufferBuilder(expected_size, &allocator);
}

template <class Object>
flatbuffers::DetachedBuffer encode(const Object& object) {
  flatbuffers::FlatBufferBuilder builder = new_builder();
  builder.Finish(Object::TableType::Pack(builder, &object));
  return builder.Release();
}

inline std::span<const std::byte> bytes_of(const flatbuffers::DetachedBuffer& buffer) {
  return std::as_bytes(std::span(buffer.data(), buffer.size()));
}

inline std::vector<uint8_t> to_vector(std::span<const std::byte> bytes) {
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  return {first, first + bytes.size()};
}

/// Null unless the bytes pass FlatBuffers' verifier.
template <class Object>
std::shared_ptr<Object> decode(std::span<const std::byte> bytes) {
  using Table = typename Object::TableType;
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !flatbuffers::Verifier(data, bytes.size()).VerifyBuffer<Table>(nullptr)) {
    return nullptr;
  }
  return std::shared_ptr<Object>(flatbuffers::GetRoot<Table>(data)->UnPack());
}

inline probe::Packing to_packing(const PackingT& packing) {
  return {packing.extents, packing.strides, packing.offset};
}

/// In bytes. It is 0 for an argument of open size.
inline int64_t packed_size(const PackingT& packing) {
  int64_t size = packing.width;
  for (const int64_t extent : packing.extents) size *= extent;
  return size;
}

inline bool is_launch(const StepT& step) {
  return !step.loop && !step.requirement && !step.writes_lengths;
}

inline bool is_offloaded(const CodeT& code) {
  return !code.source.empty();
}

/// On an accelerator.
inline size_t operand_count(const CodeT& code) {
  return code.packings.size() + (code.covering.empty() ? 1 : 2);
}

inline bool has_fallen_back(const ModelT& model, const KernelT& kernel) {
  return !model.accelerator.empty() && !is_offloaded(*kernel.code);
}

/// Its API, name and driver, if it has one. Throws UnsupportedError if this release does not know
/// the API.
std::optional<Accelerator> accelerator_of(const ModelT& model);
void set_accelerator(ModelT& model, const std::optional<Accelerator>& device);

/// As --target names it.
std::string target_of(const ModelT& model);

/// The device that it was checked on.
inline const std::string& device_of(const ModelT& model) {
  return model.accelerator.empty() ? model.device : model.accelerator;
}

/// Whether any kernel is native code.
bool uses_processor(const ModelT& model);

/// What its native code is for. Throws UnsupportedError if this release does not know that.
Platform platform_of(const ModelT& model);

/// Throws UnsupportedError unless its native code can run on such a device.
void require_support(const ModelT& model, const Platform& device);

Signature to_signature(const std::vector<std::shared_ptr<PortT>>& ports);

}  // namespace veritune::format
