#pragma once

#include <functional>
#include <map>
#include <vector>

#include "runtime/artifact.h"
#include "runtime/gpu/queue.h"
#include "runtime/operands.h"

namespace veritune {

/// A model's kernels and tensors on an accelerator.
///
/// Whatever memory an offloaded kernel touches lives there, and the rest on the host. What the host
/// does (a loop's copies, or a kernel that has fallen back) fetches what it needs, and sends its
/// result back.
class Offload {
 public:
  /// Where a stretch begins on the host.
  using HostMemory = std::function<std::byte*(const Stretch&)>;

  /// Throws DeviceError unless the device and the driver are those that checked the artifact.
  Offload(const Artifact& artifact, const Accelerator& device);

  void send_inputs(const HostMemory& host);
  bool is_offloaded(const format::StepT& step) const;
  /// Offloaded steps, from `first` to before `end`. They are recorded once, and then replayed.
  void launch(size_t first, size_t end);
  /// These do nothing for memory that only the host uses.
  void fetch(const Stretch& stretch, const HostMemory& host);
  void send(const Stretch& stretch, const HostMemory& host);
  void wait() { queue_->finish(); }
  void fetch_outputs(const HostMemory& host);

 private:
  /// Overlapping tensors share an allocation, and others have their own, since a device limits the
  /// size of each.
  struct Bank {
    Stretch stretch;
    gpu::Buffer buffer;
  };
  enum class Direction : uint8_t { to_device, to_host };

  void allocate_banks();
  std::span<const Bank> banks_under(const Stretch& stretch) const;
  void move(Direction direction, const Stretch& stretch, const HostMemory& host);
  void move_all(Direction direction, format::Space space, const HostMemory& host);

  const format::ModelT& model_;
  std::unique_ptr<gpu::Queue> queue_;
  std::vector<gpu::Program> programs_;                 ///< null for a kernel on the CPU
  std::vector<Bank> banks_;                            ///< in order
  std::vector<std::vector<gpu::Location>> locations_;  ///< of each offloaded step's operands
  std::map<std::pair<size_t, size_t>, gpu::Recording> recordings_;
};

}  // namespace veritune
